PYTHON ?= python3
BIN = .venv/bin
LOWEST = .venv/lowest
QUICK_TESTS = tests/engine tests/swarm tests/pruning tests/tables tests/models tests/search \
	tests/plots tests/released tests/tuning/test_prepare.py \
	tests/cli/test_results.py tests/api/test_studies.py tests/api/test_jobs.py \
	tests/evaluation/test_pool.py tests/store/test_database.py

# Without cached bytecode, each of the tests' many processes would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-lowest lint

demo: .venv/installed
	$(BIN)/tuner tune examples/penguins.csv --target species --seed 0

test: .venv/installed-for-development
	$(BIN)/pytest --numprocesses 2

test-lowest: $(LOWEST)/installed
	$(LOWEST)/bin/pytest --numprocesses 2 $(QUICK_TESTS)

lint: .venv/installed-for-development
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-for-development: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[test,lint]'
	touch $@ .venv/installed

# Each floor in pyproject.toml becomes the one version allowed.
$(LOWEST)/installed: pyproject.toml | $(BIN)/pip
	$(PYTHON) -m venv $(LOWEST)
	sed -n '/^dependencies/,/^]/s/ *"\(.*\)>=\(.*\)",/\1==\2/p' pyproject.toml > $(LOWEST)/floors.txt
	$(LOWEST)/bin/pip install --quiet --no-compile --requirement $(LOWEST)/floors.txt --editable '.[quick-test]'
	touch $@
