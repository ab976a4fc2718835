PYTHON ?= python$(shell cat .python-version)
USER_ENV := .venv-demo
DEV_ENV := .venv

# Bytecode is written for what is imported, and not for all of PyTorch as it is installed.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test plain emulated lint wheel bench gallery

demo: $(USER_ENV)/installed
	$(USER_ENV)/bin/thalweg compare "(1 - x)^2 + 100(y - x^2)^2" --start x=-1.2,y=1 --plot race.png
	@echo "The picture is in race.png."

test: $(DEV_ENV)/installed
	$(DEV_ENV)/bin/pytest -q -n 2 --dist worksteal

plain: $(DEV_ENV)/installed
	THALWEG_PLAIN_PYTHON=1 $(DEV_ENV)/bin/pytest -q tests/test_smoke.py

emulated: $(DEV_ENV)/installed
	.ci/emulate $(DEV_ENV)/bin/python

lint: $(DEV_ENV)/installed
	$(DEV_ENV)/bin/ruff check .
	$(DEV_ENV)/bin/ruff format --check .
	$(DEV_ENV)/bin/mypy
	$(DEV_ENV)/bin/lint-imports

wheel:
	.ci/try-wheel $(PYTHON)

bench: $(DEV_ENV)/peers
	$(DEV_ENV)/bin/python benchmarks/everything.py

gallery: $(DEV_ENV)/installed
	$(DEV_ENV)/bin/python examples/gallery.py docs/images

$(USER_ENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(USER_ENV)
	$(USER_ENV)/bin/pip install -q -e .
	touch $@

$(DEV_ENV)/installed: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv $(DEV_ENV)
	$(DEV_ENV)/bin/pip install -q --no-compile -r requirements-dev.txt -e .
	touch $@

$(DEV_ENV)/peers: $(DEV_ENV)/installed
	$(DEV_ENV)/bin/pip install -q -c requirements-dev.txt jax==0.12.2 optax==0.2.9 glum==3.4.1 casadi==3.8.2 dask-glm==0.4.0
	touch $@
