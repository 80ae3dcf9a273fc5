PYTHON ?= python3
BIN := .venv/bin
# Each worker has one thread for arrays, since there are more workers than cores. Compiled files make commands start faster.
PYTEST := OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n 3 --dist worksteal

.PHONY: demo test test-full lint lock

demo: .venv/.run
	$(BIN)/fieldwise demo

test: .venv/.dev
	$(PYTEST) -m "not full"

test-full: .venv/.dev
	$(PYTEST) -m full

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs uv. Run it after changing the dependencies in pyproject.toml.
lock:
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate pyproject.toml \
		--group dev --extra plots -o requirements/dev.txt
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate pyproject.toml \
		-c requirements/dev.txt -o requirements/run.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.%: requirements/%.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -r $<
	$(BIN)/python -m pip install -q --no-deps -e .
	touch $@
