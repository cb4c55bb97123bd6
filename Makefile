PYTHON ?= python3
BIN := .venv/bin
UV := .uv/bin/uv
INSTALL := $(UV) pip install --quiet --python $(BIN)/python --editable

# uv compiles no bytecode, so Python must keep what it compiles on import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint package gpu

demo: .venv/installed
	$(BIN)/geomtasks demo

test: .venv/installed-dev
	$(BIN)/python -m pytest -n 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

package: .venv/installed
	set -e; folder=$$(mktemp -d); trap 'rm -rf "$$folder"' EXIT; cd "$$folder"; \
	"$(CURDIR)/$(BIN)/pip" wheel --quiet --no-deps "git+file://$(CURDIR)"; \
	"$(CURDIR)/$(BIN)/pip" install --quiet --no-deps --target site geomtasks-*.whl; \
	PYTHONPATH="$$folder/site" PREFECT_HOME="$$folder/prefect" site/bin/geomtasks demo; \
	test -s geomtasks-demo/report.html; ls site/geomtasks/*/__pycache__/*.nbi >/dev/null

gpu: .venv/installed-dev
	$(INSTALL) '.[peers]'
	$(BIN)/python -m pytest -m gpu
	$(BIN)/python -m benchmarks.gpu

$(UV):
	$(PYTHON) -m venv .uv
	.uv/bin/pip install --quiet uv

# uv finds the Python that .python-version names, and downloads it if the machine has none.
.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --seed --clear .venv

.venv/installed: pyproject.toml .venv/pyvenv.cfg
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml .venv/pyvenv.cfg
	$(INSTALL) '.[dev]'
	touch $@ .venv/installed
