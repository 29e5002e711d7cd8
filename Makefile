PYTHON ?= python3
PYTHON312 ?= python3.12
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test test-suite test-bounds lint test-lowest test-arviz1 docs bench

demo: $(READY)
	$(BIN)/ppl-nbe compare breast-cancer

# pip leaves bytecode to be written on first import, so only what is used gets compiled.
unexport PYTHONDONTWRITEBYTECODE

# The tests run side by side, so their matrix products get no threads of their own.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q --timeout 240
WORKERS := -n 2 --dist loadgroup

# The one-process checks run beside the suite, so that no core waits for them.
test: $(READY)
	$(MAKE) --jobs=2 $(if $(filter output-sync,$(.FEATURES)),--output-sync=target) \
		lint test-suite test-bounds

test-suite: $(READY)
	$(PYTEST) $(WORKERS)

# The tests that reach the most kernels, with every index checked. Compiling takes longer than they
# do, so it is told to optimise less.
test-bounds: $(READY)
	NUMBA_BOUNDSCHECK=1 NUMBA_OPT=1 $(PYTEST) -p no:cacheprovider tests/nbe/mixture \
		tests/nbe/learning/test_em.py tests/nbe/learning/test_awkward_tables.py \
		tests/nbe/tables/test_encoding.py tests/nbe/linked/test_inference.py \
		tests/baselines/inference/test_cases.py tests/baselines/learning/test_tree_network.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/mkdocs build --strict

# Needs PPL_NBE_DATA, and a machine with nothing else to do: see docs/performance.md.
# deeprob-kit comes without torchvision, which only its image models use.
bench: $(READY)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[bench]"
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --no-deps deeprob-kit
	$(BIN)/python experiments/speed/run.py --out experiments/results/speed

# Every test, with each dependency at the lower bound in pyproject.toml. Old releases of torch are
# CUDA builds of several GB, so it keeps its pinned version; TORCH=torch==2.4 tests its bound too.
TORCH ?= $(shell grep ^torch== constraints.txt)
test-lowest:
	$(PYTHON) -m venv --clear .venv-lowest
	grep -E '^(    "|cluster|data|toulbar2)' pyproject.toml | grep -oE '[a-z0-9-]+>=[0-9.]+' \
		| sed -e 's/>=/==/' -e 's/^torch==.*/$(TORCH)/' > .venv-lowest/pins.txt
	.venv-lowest/bin/python -m pip install --quiet --constraint .venv-lowest/pins.txt \
		--editable ".[cluster,data,dev,docs,toulbar2]"
	.venv-lowest/bin/pytest -q --timeout 240 $(WORKERS)

# ArviZ 1.x needs Python 3.12 or later. These tests need no torch, so it is left out.
test-arviz1:
	$(PYTHON312) -m venv .venv-arviz1
	.venv-arviz1/bin/python -m pip install --quiet "arviz>=1" h5netcdf h5py lazy-loader matplotlib numba pandas pyarrow pytest
	PYTHONPATH=.:baselines .venv-arviz1/bin/pytest -q tests/nbe/diagnostics ppl_nbe/diagnostics

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt \
		--editable ".[cluster,data,dev,docs,toulbar2]"
	touch $@
