# Each target sets up what it needs in .venv, with the GPU extra when there is a driver.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The newest CUDA that suits the driver and the card, as in gpufp.device.cuda_major, which is not installed yet.
CUDA := $(shell $(PYTHON) -c "from ctypes import *; d = CDLL('libcuda.so.1'); v, major, minor = c_int(), c_int(), c_int(); \
	d.cuInit(0) or d.cuDriverGetVersion(byref(v)); \
	d.cuDeviceGetAttribute(byref(major), 75, 0); d.cuDeviceGetAttribute(byref(minor), 76, 0); \
	v.value >= 12000 and print(min(v.value // 1000, 13 if (major.value, minor.value) >= (7, 5) else 12))" 2>/dev/null)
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
