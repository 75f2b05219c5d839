# `make run` and `make test` do all the set-up on a fresh machine.

PYTHON ?= python3
VENV ?= .venv
# `make test EXTRAS=dev` leaves out PyTorch and the other peers; the tests that need them then skip.
EXTRAS ?= dev,peers
ARGS ?=
BIN := $(VENV)/bin

.PHONY: run test test-models test-arm test-windows test-lowest kernels lint docs bench screenshots clean system

run: $(VENV)/.installed-files
	@sh tools/system-packages.sh screen
	$(BIN)/normscope $(ARGS)

test: $(VENV)/.installed-$(EXTRAS) system
	$(MAKE) --no-print-directory --jobs 2 lint kernels
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 $(ARGS)

# Verdicts and fixes of real models, which are downloaded from Hugging Face.
test-models: $(VENV)/.installed-dev,peers kernels
	$(BIN)/pytest -m slow -s $(ARGS)

# Verdicts and fixes against the Arm builds of OpenVINO and ONNX Runtime, under an emulator.
test-arm: $(VENV)/.installed-dev,peers kernels $(VENV)-arm/python
	ARM_PYTHON=$(VENV)-arm/python $(BIN)/pytest -m arm -s $(ARGS)

# The tests on the Windows builds of Python and of every requirement, under Wine.
test-windows: $(VENV)-windows/python
	$< -m normscope.warmup
	$< -m pytest --numprocesses 2 $(ARGS)

kernels: $(VENV)/.installed-$(EXTRAS)
	$(BIN)/python -m normscope.warmup

# The tests again, in an environment of their own with the oldest versions that are allowed.
test-lowest: system
	$(PYTHON) -m venv $(VENV)-lowest
	$(PYTHON) tools/lowest_versions.py > $(VENV)-lowest/constraints.txt
	$(VENV)-lowest/bin/pip install --quiet --constraint $(VENV)-lowest/constraints.txt --editable ".[dev]"
	$(VENV)-lowest/bin/python -m normscope.warmup
	$(VENV)-lowest/bin/pytest --numprocesses auto --maxprocesses 4 $(ARGS)

lint: $(VENV)/.installed-$(EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed-docs
	$(BIN)/python tools/reference.py
	$(BIN)/mkdocs build

bench: $(VENV)/.installed-dev,peers $(VENV)/.fast-slic system
	$(BIN)/python -m benchmarks $(ARGS)

screenshots: $(VENV)/.installed-files system
	PYTHONPATH=tools $(BIN)/python -m pictures $(ARGS)

clean:
	rm -rf $(VENV) $(VENV)-lowest $(VENV)-arm $(VENV)-windows build dist .*_cache

system:
	@sh tools/system-packages.sh tests

$(BIN)/pip:
	@PYTHON=$(PYTHON) sh tools/system-packages.sh python
	$(PYTHON) -m venv $(VENV)

$(VENV)-arm/python: tools/arm/install.sh | $(BIN)/pip
	sh tools/arm/install.sh $(VENV)-arm $(BIN)/pip

$(VENV)-windows/python: pyproject.toml $(wildcard tools/windows/*) | $(BIN)/pip
	@sh tools/system-packages.sh windows
	sh tools/windows/install.sh $(VENV)-windows $(BIN)/pip

$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	$(BIN)/python -m compileall -q app compute
	@touch $@

# fast-slic builds only where Cython is already installed. Without it, its rows are left out.
$(VENV)/.fast-slic: | $(VENV)/.installed-dev,peers
	$(BIN)/pip install --quiet cython setuptools wheel
	-$(BIN)/pip install --quiet --no-build-isolation fast-slic
	@touch $@
