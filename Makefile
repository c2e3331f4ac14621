# Each target sets up what it needs in .venv.
PYTHON ?= python3
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: demo test test-quick test-gpu lint benchmark weights

demo: .venv/installed
	$(BIN)/python demo.py

test: .venv/installed-dev
	$(BIN)/pytest

test-quick: .venv/installed-dev
	$(BIN)/pytest -m "not slow"

test-gpu: .venv/installed-dev
	$(BIN)/python benchmarks/gpu.py

benchmark: .venv/installed-dev
	$(BIN)/python benchmarks/parts.py
	$(BIN)/python benchmarks/speed.py

# Trains the bundled weights again, into log_bundled/. It resumes.
weights: .venv/installed
	$(BIN)/python train.py --config benchmarks/bundled.toml

# mypy needs the root to be called votelab, as it is once installed.
lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	link=$$(mktemp -d) && ln -s "$(CURDIR)" "$$link/votelab" && cd "$$link" && \
	votelab/$(BIN)/mypy --config-file votelab/pyproject.toml --cache-dir "$(CURDIR)/.mypy_cache" \
		--exclude '^votelab/(tests|build|setup\.py)' votelab

.venv/installed: pyproject.toml setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "$(TORCH)"
	$(BIN)/pip install --quiet -r requirements.txt
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet -e ".[formats,dev]"
	$(BIN)/pip install --quiet --no-deps labelCloud  # tests use its reader, and not its window
	touch $@
