PYTHON ?= python3
BIN := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
PYTEST := .venv/$(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: demo static check test test-lowest test-windows test-arm bench gpu-check

demo: .venv-demo/installed
	.venv-demo/$(BIN)/darknet-py quickstart

static: .venv/installed node_modules/installed
	.venv/$(BIN)/ruff check .
	.venv/$(BIN)/ruff format --check .
	.venv/$(BIN)/mypy
	.venv/$(BIN)/lint-imports
	npm run --silent check

check: static
	$(PYTEST) -m "not slow"

test: static
	$(PYTEST)

# The extras of CUDA 12 and 13 exclude each other, and NCCL's would raise their lowest versions.
test-lowest: .venv-lowest/lowest .venv-lowest-cuda13/lowest .venv-lowest-nccl12/lowest .venv-lowest-nccl13/lowest
	.venv-lowest/$(BIN)/pytest -q tests/test_main_path.py tests/serving/test_serve.py \
		tests/conversion/test_as_models.py tests/conversion/test_int8.py -k "not published and not map and not half_is"
	for each in lowest lowest-cuda13; do .venv-$$each/$(BIN)/pytest -q tests/cuda/test_toolchain.py \
		tests/cuda/test_kernels.py -k "probe or upsample" || exit; done
	for each in 12 13; do .venv-lowest-nccl$$each/$(BIN)/python -c "import nccl.core" || exit; done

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
.venv-lowest/lowest: EXTRAS = cuda12 mpi onnx ncnn serve
.venv-lowest-cuda13/lowest: EXTRAS = cuda13
.venv-lowest-nccl12/lowest: EXTRAS = cuda12 nccl12
.venv-lowest-nccl13/lowest: EXTRAS = cuda13 nccl13
.venv-bench/installed: EXTRAS = [bench]
.venv-bench/installed: AFTER = .venv-bench/$(BIN)/python -m pip uninstall --yes openvino-telemetry

node_modules/installed: package.json
	npm install --no-package-lock --no-audit --no-fund --silent
	touch $@

%/installed: pyproject.toml
	$(PYTHON) -m venv $*
	$*/$(BIN)/python -m pip install --quiet --editable ".$(EXTRAS)"
	$(AFTER)
	touch $@

%/lowest: pyproject.toml
	$(PYTHON) -m venv --clear $*
	$*/$(BIN)/python -m pip install --quiet uv
	$*/$(BIN)/uv pip install --quiet --python $* --resolution lowest-direct --only-binary :all: \
		--requirements pyproject.toml $(addprefix --extra ,$(EXTRAS))
	$*/$(BIN)/uv pip install --quiet --python $* --no-deps --editable .
	$*/$(BIN)/uv pip install --quiet --python $* pytest hypothesis selenium deepstack-python
	touch $@
