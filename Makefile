PYTHON ?= python3
VENV ?= .venv
CTXEMB_DATA ?= data
DEVICE ?= cuda
TORCH ?= 2.13.0
# On Linux, torch's usual build brings gigabytes of CUDA, which only a machine with a GPU needs.
TORCH_BUILD ?= $(shell [ "$$(uname)" != Linux ] || nvidia-smi > /dev/null 2>&1 && echo usual || echo cpu)
BIN = $(VENV)/bin
# A second environment, as an application has it: the library without the extra `train`.
PLAIN = $(VENV)/plain

.PHONY: check-behaviour check-style demo docs test test-gpu test-packaging

demo: $(VENV)/installed
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -m spacy project run demo project

test: $(VENV)/installed-dev $(PLAIN)/installed
	$(MAKE) --no-print-directory --jobs 2 check-style check-behaviour

# These two run side by side, since mypy alone would leave a core idle.
check-style:
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

check-behaviour:
	CTXEMB_PLAIN_PYTHON="$(abspath $(PLAIN))/bin/python" OMP_WAIT_POLICY=PASSIVE \
		$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

docs: $(VENV)/installed-docs
	$(BIN)/mkdocs build

test-packaging:
	PYTHON=$(PYTHON) CTXEMB_DATA=$(abspath $(CTXEMB_DATA)) tests/packaging.sh

# This installs and downloads nothing. $(PYTHON) needs pytest and the extra cuda12x or cuda13x. With
# DEVICE=simulated it is rehearsed on a CPU, with tiny models, and needs only the extra `train`.
GPU_TESTS = tests/gpu tests/test_contract.py
FLAIR_TESTS = tests/interop/test_flair_lm.py tests/interop/test_flair_tagger.py
ifeq ($(DEVICE),cuda)
GPU_TESTS += tests/nn/test_devices.py tests/pretraining/test_run.py --real-size
else
# The simulation is of one thread.
GPU_TESTS += -k "not threads"
endif
test-gpu:
	$(PYTHON) -m pytest --device $(DEVICE) $(GPU_TESTS)
ifeq ($(DEVICE),cuda)
	if $(PYTHON) -c "import flair" 2> /dev/null; then \
		$(PYTHON) -m pytest --device $(DEVICE) $(FLAIR_TESTS); \
	else \
		echo "Skipped the comparisons with Flair, which is not installed."; \
	fi
endif

# torch goes first, so that no other package chooses its build. The CPU build comes from pip's own
# sources if they have it, and otherwise from PyTorch's index.
$(VENV)/installed-torch:
	$(PYTHON) -m venv $(VENV)
ifeq ($(TORCH_BUILD),cpu)
	$(BIN)/pip install --quiet --no-deps torch==$(TORCH)+cpu 2> /dev/null || \
		$(BIN)/pip install --quiet --no-deps torch==$(TORCH) \
			--index-url https://download.pytorch.org/whl/cpu
else
	$(BIN)/pip install --quiet torch==$(TORCH)
endif
	touch $@

$(VENV)/installed: setup.cfg $(VENV)/installed-torch
	$(BIN)/pip install --quiet --editable ".[train]"
	touch $@

# Flair needs older versions than the library alone would get, so all is installed at once.
$(VENV)/installed-dev: setup.cfg $(VENV)/installed-torch
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $(VENV)/installed $@

$(VENV)/installed-docs: $(VENV)/installed
	$(BIN)/pip install --quiet --editable ".[docs]"
	touch $@

$(PLAIN)/installed: setup.cfg
	$(PYTHON) -m venv $(PLAIN)
	$(PLAIN)/bin/pip install --quiet --editable .
	touch $@
