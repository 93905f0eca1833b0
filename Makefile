PYTHON ?= python3
SEED ?= 0
BIN := .venv/bin
INSTALLED := .venv/installed
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup

.PHONY: demo test test-slow install openenv verifiers

# A second run continues an interrupted demo, or shows a finished one again.
demo: $(INSTALLED)
	$(BIN)/parl train demo --out runs/demo-$(SEED) --set seed=$(SEED) --resume

test: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(PYTEST) -m "not slow"

test-slow: $(INSTALLED)
	$(PYTEST) -m slow

install: $(INSTALLED)

# OpenEnv needs an older `mcp` than parl, so the tests run its server from a separate environment.
openenv: $(INSTALLED)
	$(PYTHON) -m venv .venv/openenv
	.venv/openenv/bin/pip install --quiet --no-compile openenv==0.10.0

# So does verifiers. Its environment also sees the first one's packages, and so parl.
verifiers: $(INSTALLED)
	$(PYTHON) -m venv .venv/verifiers
	.venv/verifiers/bin/pip install --quiet --no-compile verifiers==0.4.0 uv
	echo "import site; site.addsitedir('$(abspath $(wildcard .venv/lib/python*/site-packages))')" \
		> $$(echo .venv/verifiers/lib/python*/site-packages)/parl.pth

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("parl needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q src
	touch $@
