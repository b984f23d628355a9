PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test

demo: $(VENV)/installed
	$(BIN)/python -m spacy train configs/ner.cfg -o out/demo \
		--paths.train project/demo/train.conll --paths.dev project/demo/dev.conll \
		--training.max_steps 150 --training.eval_frequency 50 --training.batcher.size 200
	$(BIN)/python project/demo/predict.py out/demo/model-last

test: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	$(BIN)/python -m pytest

# torch goes first, so that no other package chooses its version.
$(VENV)/installed: setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
