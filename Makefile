PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: demo test lint setup

demo: $(READY)
	$(BIN)/lifelong-fair run --config demo

test: $(READY)
	$(BIN)/python -m pytest -n 2 --dist worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

setup: $(READY)

# torch and torchvision are installed as a pair, since Avalanche fails to import with a mismatch.
$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	touch $@
