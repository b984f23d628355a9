PYTHON ?= python3
VENV ?= .venv
CTXEMB_DATA ?= data
BIN = $(VENV)/bin

.PHONY: check-behaviour check-style demo docs test test-gpu test-packaging

demo: $(VENV)/installed
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -m spacy project run demo project

test: $(VENV)/installed-dev
	$(MAKE) --no-print-directory --jobs 2 check-style check-behaviour

# These two run side by side, since mypy alone would leave a core idle.
check-style:
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

check-behaviour:
	OMP_WAIT_POLICY=PASSIVE $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

docs: $(VENV)/installed-docs
	$(BIN)/mkdocs build

test-packaging:
	PYTHON=$(PYTHON) CTXEMB_DATA=$(abspath $(CTXEMB_DATA)) tests/packaging.sh

# In an environment that has a CUDA build of torch, and the extras dev and cuda12x or cuda13x.
GPU_TESTS = tests/test_contract.py tests/nn/test_devices.py tests/pretraining/test_run.py \
	tests/interop/test_flair_lm.py tests/interop/test_flair_tagger.py tests/interop/test_elmo.py
test-gpu:
	$(PYTHON) -m pytest --device cuda $(GPU_TESTS)
	$(PYTHON) -m spacy train configs/ner.cfg -o out/gpu --gpu-id 0 --training.max_steps 300 \
		--paths.train project/demo/train.conll --paths.dev project/demo/dev.conll \
		--training.eval_frequency 100
	$(PYTHON) -m project.benchmark $(CTXEMB_DATA)/ewt/en_ewt-ud-train.conllu --gpu-id 0 \
		--cases embed2048,tagger,pretraining --sentences 1024 --precisions float32,float16,bfloat16

# torch goes first, so that no other package chooses its version.
$(VENV)/installed-torch:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet torch==2.13.0
	touch $@

$(VENV)/installed: setup.cfg $(VENV)/installed-torch
	$(BIN)/pip install --quiet --editable .
	touch $@

# Flair needs older versions than the library alone would get, so all is installed at once.
$(VENV)/installed-dev: setup.cfg $(VENV)/installed-torch
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $(VENV)/installed $@

$(VENV)/installed-docs: $(VENV)/installed
	$(BIN)/pip install --quiet --editable ".[docs]"
	touch $@
