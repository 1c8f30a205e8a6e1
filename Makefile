# Every target sets up what it needs. PYTHON must be 3.11 or newer.
PYTHON ?= python3
DEV := .venv/bin
DEMO := .venv-demo/bin
BENCHMARK := .venv-safety-gymnasium/bin
ROS := .venv-ros/bin
STEP := act filter reset stop rearm _step _forget_episode _request _stamps

# The tests start hundreds of processes, each of which would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-quick test-cpp test-ros mutate lint policies setup

demo: $(DEMO)/.ready
	$(DEMO)/sim demo --task point-goal examples/amr.toml --policy ites-point-goal guard-amr

# One worker more than two cores, since many tests wait.
test: setup lint
	$(DEV)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder --max-worker-restart 0

# The robot's side and the server, without training or the benchmark.
test-quick: $(DEV)/.ready
	$(DEV)/pytest --numprocesses 3 tests/bridge tests/models_export \
	    tests/runtime/test_service.py tests/runtime/test_recording.py

# Fails if the tests miss a mutant of bridge/safety or of the client's step.
mutate: $(DEV)/.ready
	rm -rf mutants
	$(DEV)/mutmut run --max-children 2 'bridge.safety.*' $(foreach name,$(STEP),'*Client?$(name)__*')
	! $(DEV)/mutmut results | grep -Ev ': (not checked|timeout)$$' | cut -d: -f1 \
	    | xargs -rn1 $(DEV)/mutmut show | sed -n 's/^+  *//p' \
	    | grep -vxFf tests/bridge/equivalent_mutants.txt

# Needs g++, cppzmq-dev and libmsgpack-cxx-dev.
test-cpp: $(DEV)/.ready
	$(DEV)/pytest examples/cpp

# Needs iproute2. ROS gets a network of its own, so that it discovers nothing else.
test-ros: $(DEV)/.ready $(ROS)/.ready
	unshare --net --map-root-user sh -c 'ip link set lo up && $(DEV)/pytest tests/ros/test_node.py'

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
	$(DEV)/training guard examples/amr.toml -o runtime/policies/guard-amr.onnx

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

$(ROS)/.ready: pyproject.toml tests/ros/requirements.txt
	$(PYTHON) -m venv $(dir $(ROS))
	$(ROS)/pip install --quiet -r tests/ros/requirements.txt -e .
	touch $@

$(BENCHMARK)/.ready: pyproject.toml | $(DEV)/.ready
	python310=$$(.ci/python310) && "$$python310" -m venv $(dir $(BENCHMARK))
	$(BENCHMARK)/pip install --quiet -e '.[safety-gymnasium]'
	touch $@
