PYTHON ?= python3
# Pinned for repeatable builds; the package itself takes torch 2.11 and newer.
TORCH := torch==2.13.0
# MONAI Label only needs it to import. The old one does so beside any build of torch, but has no wheel for Python 3.12.
TORCHVISION := 'torchvision==0.15.2; python_version < "3.12"' 'torchvision==0.28.0; python_version >= "3.12"'

.PHONY: demo test test-label

demo: .venv/installed
	.venv/bin/nodules demo

test: .venv/installed-dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	OMP_NUM_THREADS=1 .venv/bin/pytest -n 2 --dist loadfile

test-label: .venv/installed-dev .venv-label/installed
	.venv/bin/pytest -m label

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet $(TORCH) --editable ".[dicom]"
	touch $@

.venv/installed-dev: .venv/installed
	.venv/bin/pip install --quiet $(TORCH) --editable ".[dicom,dev]"
	touch $@

# MONAI Label needs pydicom 2, and its own pins would replace torch and numpy.
.venv-label/installed: pyproject.toml tests/label/requirements.txt
	$(PYTHON) -m venv .venv-label
	.venv-label/bin/pip install --quiet $(TORCH) --editable . --requirement tests/label/requirements.txt
	.venv-label/bin/pip install --quiet --no-deps monailabel==0.8.5 pydicom-seg==0.4.1 $(TORCHVISION)
	touch $@
