# Every target sets up what it needs. PYTHON must be 3.11 or newer.
PYTHON ?= python3
DEV := .venv/bin
DEMO := .venv-demo/bin
BENCHMARK := .venv-safety-gymnasium/bin

.PHONY: demo test test-cpp lint policies setup

demo: $(DEMO)/.ready
	$(DEMO)/sim demo

# One worker more than two cores, since many tests wait. The slowest files come first by name.
test: setup lint
	$(DEV)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder --max-worker-restart 0

# Needs g++, cppzmq-dev and libmsgpack-cxx-dev.
test-cpp: $(DEV)/.ready
	$(DEV)/pytest examples/cpp

lint: $(DEV)/.ready
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy
	$(DEV)/lint-imports

# Exports the shipped policies again from their committed weights.
policies: $(DEV)/.ready
	for run in policies/*/; do \
	    $(DEV)/training export $$run -o runtime/policies/$$(basename $$run).onnx || exit 1; \
	done

setup: $(DEV)/.ready $(BENCHMARK)/.ready

$(DEMO)/.ready: pyproject.toml
	$(PYTHON) -m venv $(dir $(DEMO))
	$(DEMO)/pip install --quiet -e '.[sim]'
	touch $@

$(DEV)/.ready: pyproject.toml
	$(PYTHON) -m venv $(dir $(DEV))
	$(DEV)/pip install --quiet --upgrade pip
	$(DEV)/pip install --quiet -e '.[sweep,dev]'
	touch $@

$(BENCHMARK)/.ready: pyproject.toml | $(DEV)/.ready
	python310=$$(.ci/python310) && "$$python310" -m venv $(dir $(BENCHMARK))
	$(BENCHMARK)/pip install --quiet -e '.[safety-gymnasium]'
	touch $@
