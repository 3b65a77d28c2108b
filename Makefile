PYTHON ?= python3
BIN := .venv/bin
# PyPI's PyTorch for Linux brings gigabytes of CUDA. Take a CPU build where pip or PyTorch's own index has one.
TORCH := torch==2.13.0
CPU_INDEX := https://download.pytorch.org/whl/cpu
INSTALL ?= $(BIN)/pip install -q

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/adcast demo
	@printf '\nFirst put adcast on your path: source $(BIN)/activate\n'

test: .venv/installed-dev
	$(BIN)/pytest -n auto

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q --no-deps '$(TORCH)+cpu' 2>/dev/null \
		|| $(BIN)/pip install -q --no-deps --retries 1 --index-url $(CPU_INDEX) '$(TORCH)' \
		|| $(BIN)/pip install -q --no-deps '$(TORCH)'
	$(INSTALL) -c constraints.txt -e '.[serve]'
	touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) -c constraints.txt -e '.[dev]'
	touch $@
