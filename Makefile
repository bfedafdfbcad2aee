# Each target sets up what it needs in .venv, with the GPU extra when there is a driver.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CUDA := $(shell $(PYTHON) -c "import ctypes; d = ctypes.CDLL('libcuda.so.1'); v = ctypes.c_int(); \
	d.cuInit(0) or d.cuDriverGetVersion(ctypes.byref(v)); v.value >= 12000 and print(min(v.value // 1000, 13))" 2>/dev/null)
GPU := $(if $(CUDA),cuda$(CUDA))
COMMA := ,

.PHONY: demo test lint gpu-check

demo: $(VENV)/.has-demo
	$(BIN)/gpufp demo

test: $(VENV)/.has-test
	$(BIN)/pytest -n auto --dist loadfile

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

gpu-check: $(VENV)/.has-test
	PYTHON=$(BIN)/python benchmarks/gpu_check.sh

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-demo: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".$(if $(GPU),[$(GPU)])"
	touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*$(if $(GPU),$(COMMA)$(GPU))]"
	touch $@
