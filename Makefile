PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint package gpu

demo: .venv/installed
	$(BIN)/geomtasks demo

test: .venv/installed-dev
	$(BIN)/python -m pytest -n 2 --dist loadfile $(ARGS)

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
	$(BIN)/pip install --quiet -c constraints.txt -e '.[peers]'
	$(BIN)/python -m pytest -m gpu
	$(BIN)/python -m benchmarks.gpu

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@ .venv/installed
