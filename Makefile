PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test test-slow lint generate push

demo: $(VENV)/lab.installed
	$(BIN)/netsched-lab demo $(ARGS)

# One worker keeps only one core busy. The tests of a file may share a lab, so they stay together.
# They start Python hundreds of times, so it writes its bytecode even where it is told not to.
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
# Real nodes leave too little of two cores for another lab. Only tests on simulated time run beside them.
WITH_REAL_NODES := tests/e2e/test_real_nodes.py tests/alerts/test_blame.py tests/alerts/test_quiet_day.py

test: $(VENV)/dev.installed
	$(PYTEST) -m 'not slow' $(ARGS)

test-slow: $(VENV)/dev.installed
	$(PYTEST) -m slow $(addprefix --ignore=,$(WITH_REAL_NODES)) $(ARGS)
	$(PYTEST) -m slow $(WITH_REAL_NODES) $(ARGS)

lint: $(VENV)/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	MYPYPATH=. $(BIN)/mypy --module deploy.generate --module deploy.chart_schema
	$(BIN)/lint-imports

generate: $(VENV)/dev.installed
	$(BIN)/python -m deploy.generate

# make push REGISTRY=registry.example.com/team
push:
	@deploy/push

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "netsched needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/%.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@
