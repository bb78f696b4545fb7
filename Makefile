# Every target creates the environment itself. Options for the server: make run ARGS="--port 9000"
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: run test test-bounds check bench papers constraints

run: .venv/base
	$(BIN)/densio serve $(ARGS)

test: .venv/dev
	$(BIN)/python -m compileall -q app estimators
	$(BIN)/densio compile
	$(BIN)/pytest --numprocesses 4 --dist loadfile $(ARGS)

# The estimators' tests again, with compiled code checking every index. It is cached apart.
test-bounds: export NUMBA_BOUNDSCHECK = 1
test-bounds: export EXPECT_BOUNDS_CHECKS = 1
test-bounds: .venv/dev
	$(BIN)/densio compile
	$(BIN)/pytest --numprocesses 2 --dist loadfile estimators tests/estimators tests/fuzz $(ARGS)

check: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/dev .venv/bench
	$(BIN)/densio compile
	$(BIN)/python -m benchmarks$(if $(NAME),.$(NAME)) $(ARGS)

papers: .venv/bench
	$(BIN)/python -m benchmarks.papers $(ARGS)

# Pins the newest versions that pyproject.toml allows.
constraints:
	$(PYTHON) -m venv --clear .venv/pins
	.venv/pins/bin/python -m pip install --quiet --editable '.[dev,bench]'
	.venv/pins/bin/python -m pip freeze --exclude-editable > constraints.txt
	rm -r .venv/pins

.venv/base: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/dev .venv/bench: .venv/base
	$(INSTALL) --editable '.[$(@F)]'
	touch $@
