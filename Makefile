PYTHON ?= python3
BIN = .venv/bin
LOWEST = .venv/lowest
NEWEST = .venv/newest
FIREFOX = .venv/firefox
FURTHER_BROWSER_TESTS = tests/api/browser/test_state.py
QUICK_TESTS = tests/engine tests/swarm tests/optimize/test_hybrid.py tests/pruning tests/tables tests/models tests/search \
	tests/plots tests/released tests/tuning/test_prepare.py \
	tests/cli/test_results.py tests/api/test_studies.py tests/api/test_jobs.py \
	tests/workers/test_pool.py tests/store/test_database.py
# The tests' own fork server has a thread of Arrow's, of which Python warns at each fork.
DEPRECATIONS_AS_ERRORS = error::DeprecationWarning,error::FutureWarning,ignore:This process

# Without cached bytecode, each of the tests' many processes would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-browsers test-benchmarks test-lowest test-newest lint

demo: .venv/installed
	$(BIN)/tuner tune examples/penguins.csv --target species --seed 0

# Many tests wait for a server or a time limit, so it takes three processes to keep two cores busy.
test: .venv/installed-for-development
	$(BIN)/pytest --numprocesses 3 --ignore tests/benchmarks --ignore $(FURTHER_BROWSER_TESTS)

# `make test` has time for the main paths in Chromium on SQLite. These are the rest.
test-browsers: .venv/installed-for-development $(FIREFOX)/installed
	$(BIN)/pytest $(FURTHER_BROWSER_TESTS)
	TEST_DATABASE=postgres $(BIN)/pytest $(FURTHER_BROWSER_TESTS)
	TEST_BROWSER=firefox PYTHONPATH=$(FIREFOX) $(BIN)/pytest $(FURTHER_BROWSER_TESTS)
	TEST_BROWSER=firefox PYTHONPATH=$(FIREFOX) TEST_DATABASE=postgres \
		$(BIN)/pytest --numprocesses 2 tests/api/browser

# These check that each benchmark script still runs, and not the product.
test-benchmarks: .venv/installed-for-development
	$(BIN)/pytest --numprocesses 2 --dist load tests/benchmarks

test-lowest: $(LOWEST)/installed
	$(LOWEST)/bin/pytest --numprocesses 2 $(QUICK_TESTS)

# The released commits, which tests/released would run again, were not written for these versions.
test-newest: $(NEWEST)/installed
	PYTHONWARNINGS='$(DEPRECATIONS_AS_ERRORS)' \
		$(NEWEST)/bin/pytest --numprocesses 2 tests/cli/test_deprecations.py \
		$(filter-out tests/released,$(QUICK_TESTS))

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

# From 1.65 on, Playwright opens each page with a BiDi command that Firefox ESR 153 does not know.
$(FIREFOX)/installed: Makefile | $(BIN)/pip
	rm -rf $(FIREFOX)
	$(BIN)/pip install --quiet --target $(FIREFOX) 'playwright==1.64.*'
	touch $@

# Each floor in pyproject.toml becomes the one version allowed.
$(LOWEST)/installed: pyproject.toml | $(BIN)/pip
	$(PYTHON) -m venv $(LOWEST)
	sed -n '/^dependencies/,/^]/s/ *"\(.*\)>=\(.*\)",/\1==\2/p' pyproject.toml > $(LOWEST)/floors.txt
	$(LOWEST)/bin/pip install --quiet --no-compile --requirement $(LOWEST)/floors.txt --editable '.[quick-test]'
	touch $@

# conda-forge has the newest Python sooner than most systems do. The libraries come from PyPI.
$(NEWEST)/installed: pyproject.toml | $(BIN)/pip
	rm -rf $(NEWEST)
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(NEWEST)" --channel conda-forge python pip
	$(NEWEST)/bin/python -m pip install --quiet --no-compile --editable '.[quick-test]'
	touch $@
