PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: demo test test-gpu test-slurm lint speed catalogue setup

demo: $(READY)
	$(BIN)/lifelong-fair leaderboard --suite quick --out runs/quick

test: $(READY)
	$(BIN)/python -m pytest -n 2 --dist worksteal

test-gpu: $(READY)
	$(BIN)/python -m pytest -m gpu

test-slurm: $(READY)
	$(BIN)/python -m pytest -m slurm

speed: $(READY)
	$(BIN)/python -m scripts.speed $(PARTS)

catalogue: $(READY)
	$(BIN)/python -m lifelong_fair.cli.catalogue > configs/catalogue.json

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

setup: $(READY)

# torch and torchvision are installed as a pair, since Avalanche fails to import with a mismatch.
$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/python -m pip install $(PIP_FLAGS) --constraint constraints.txt --editable '.[dev]'
	touch $@
