PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: demo test test-all test-gpu test-slurm test-lowest lint speed publish site api pins catalogue setup

demo: $(READY)
	$(BIN)/lifelong-fair leaderboard --suite quick --out runs/quick

test: $(READY)
	$(BIN)/python -m pytest -n 2 --dist worksteal

# With those that are slow and rarely break.
test-all: $(READY)
	$(BIN)/python -m pytest -n 2 --dist worksteal -m 'not gpu and not slurm'

test-gpu: $(READY)
	$(BIN)/python -m pytest -m gpu

test-slurm: $(READY)
	$(BIN)/python -m pytest -m slurm

# Only uv can resolve to the lower bounds.
test-lowest: $(READY)
	rm -rf runs/lowest
	$(BIN)/uv venv --python $(BIN)/python runs/lowest/venv
	$(BIN)/uv pip install --python runs/lowest/venv --resolution lowest-direct --editable .
	runs/lowest/venv/bin/lifelong-fair leaderboard --suite quick --out runs/lowest/quick

speed: $(READY)
	$(BIN)/python -m scripts.speed $(PARTS)

# It runs only what the published records lack, or what has changed.
publish: $(READY)
	$(BIN)/lifelong-fair leaderboard --published --suite core --out runs/published/core
	$(BIN)/lifelong-fair leaderboard --published --suite live --out runs/published/live
	$(BIN)/lifelong-fair leaderboard --published --suite incremental --out runs/published/incremental
	$(BIN)/lifelong-fair leaderboard --published --suite supervised --out runs/published/supervised
	$(BIN)/lifelong-fair leaderboard --published --suite odds --out runs/published/odds
	$(BIN)/lifelong-fair leaderboard --published --suite extras --out runs/published/extras
	$(BIN)/python -m scripts.publish runs/published

site: $(READY)
	$(BIN)/python -m mkdocs build --strict

api: $(READY)
	$(BIN)/python -m scripts.site.api_page > docs/api.md

pins: $(READY)
	$(BIN)/python tests/pins.py

catalogue: $(READY)
	$(BIN)/python -m lifelong_fair.cli.catalogue > configs/catalogue.json

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

setup: $(READY)

# torch and torchvision are installed as a pair, since Avalanche fails to import with a mismatch.
$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/python -m pip install $(PIP_FLAGS) --constraint constraints.txt --editable '.[dev,pretrained]'
	touch $@
