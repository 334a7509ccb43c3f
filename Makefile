# Each target installs its dependencies in .venv, with the interpreter that .ci/find-python selects.
COVERAGE_SECONDS ?= 20
BIN := .venv/bin
# The version in the name makes `make` replace a .venv of another Python.
VENV_PYTHON := $(BIN)/python$(shell cat .python-version)

.PHONY: demo test coverage lint docs

demo: .venv/.installed
	$(BIN)/streamart evaluate

test: .venv/.dev-installed
	$(BIN)/streamart compile
	$(BIN)/python -m pytest -n 2 --dist loadfile

# With the JIT off, so that kernels are measured too. The long statistical tests would then take
# hours, so each test times out after COVERAGE_SECONDS. Its partial coverage still counts.
coverage: .venv/.dev-installed
	-NUMBA_DISABLE_JIT=1 $(BIN)/python -m pytest -q -n 2 --dist loadfile -m "not spark" \
		--timeout $(COVERAGE_SECONDS) --tb=no --cov --cov-report=term:skip-covered

lint: .venv/.dev-installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

docs: .venv/.dev-installed
	$(BIN)/zensical build --strict --clean

$(VENV_PYTHON):
	@python=$$(.ci/find-python) && "$$python" -m venv --clear .venv

.venv/.installed: pyproject.toml $(VENV_PYTHON)
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/.dev-installed: pyproject.toml $(VENV_PYTHON)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	@touch $@ .venv/.installed
