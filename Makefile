PYTHON ?= python3
BIN := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
PYTEST := .venv/$(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: demo static check test test-windows test-arm bench gpu-check

demo: .venv-demo/installed
	.venv-demo/$(BIN)/darknet-py quickstart

static: .venv/installed
	.venv/$(BIN)/ruff check .
	.venv/$(BIN)/ruff format --check .
	.venv/$(BIN)/mypy
	.venv/$(BIN)/lint-imports

check: static
	$(PYTEST) -m "not slow"

test: static
	$(PYTEST)

# On Linux, in emulation. That is too slow for all of the tests on Arm.
test-windows:
	scripts/as_other_system.sh windows -k "not emulator" --ignore tests/cuda --ignore tests/serving \
		--ignore tests/training/distributed --ignore tests/cpu/test_widths.py

test-arm:
	scripts/as_other_system.sh arm tests/test_main_path.py tests/formats \
		tests/cli/test_published_models.py::test_detect_finds_darknets_boxes_and_no_others

bench: .venv-bench/installed
	.venv-bench/$(BIN)/python benchmarks/compare.py

# In the Python that it finds, with no network.
gpu-check:
	$(PYTHON) benchmarks/gpu_check.py

.venv/installed: EXTRAS = [dev]
.venv-bench/installed: EXTRAS = [bench]
.venv-bench/installed: AFTER = .venv-bench/$(BIN)/python -m pip uninstall --yes openvino-telemetry

%/installed: pyproject.toml
	$(PYTHON) -m venv $*
	$*/$(BIN)/python -m pip install --quiet --editable ".$(EXTRAS)"
	$(AFTER)
	touch $@
