PYTHON ?= python3
PYTEST_FLAGS ?=
BENCH_FLAGS ?=
BIN := .venv/bin

# The newest CUDA that the driver runs picks the extra. Without a GPU this is empty.
DRIVER_CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA[A-Z ]* Version: *\([0-9]*\).*/\1/p')
CUDA ?= $(shell v=0$(DRIVER_CUDA); if [ $$v -ge 13 ]; then echo cuda13; elif [ $$v -eq 12 ]; then echo cuda12; fi)

.PHONY: demo setup test test-slow lint bench bench-quick gpu-check

demo: .venv/plain-$(CUDA).stamp
	$(BIN)/python examples/demo.py

setup: .venv/full-$(CUDA).stamp

test: setup
	$(BIN)/python -m pytest $(PYTEST_FLAGS)

test-slow: setup
	$(BIN)/python -m pytest -m slow $(PYTEST_FLAGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: setup
	$(BIN)/python -m benchmarks study $(BENCH_FLAGS)
	$(BIN)/python -m benchmarks targets $(BENCH_FLAGS)

bench-quick: setup
	$(BIN)/python -m benchmarks study --rows 100000 --only reference rare-tail noise one-feature 'rows-*' $(BENCH_FLAGS)

# Installs nothing, so that it works offline.
gpu-check:
	$(or $(wildcard $(BIN)/python),$(PYTHON)) -m benchmarks gpu-check $(BENCH_FLAGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/plain-$(CUDA).stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".$(if $(CUDA),[$(CUDA)])"
	@touch $@

.venv/full-$(CUDA).stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[test,$(or $(CUDA),nvrtc)]" lightgbm $(if $(CUDA),xgboost,xgboost-cpu)
	@touch $@
