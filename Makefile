PYTHON ?= python3
BIN := .venv/bin
PIP_INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

# OpenCV needs the first two. The rest are for Open3D, and for the tests' browser, broker and network namespace.
DEMO_PACKAGES := libgl1 libglib2.0-0
TEST_PACKAGES := $(DEMO_PACKAGES) libusb-1.0-0 libegl1 chromium mosquitto iproute2 openssl poppler-utils

.PHONY: demo test lint

demo: .venv/installed-demo
	$(BIN)/stereo-detect demo -o demo-output --overwrite

test: .venv/installed-all
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/installed-all
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/installed-demo: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	sh .ci/system-packages $(DEMO_PACKAGES)
	$(PIP_INSTALL) --editable ".[detect,live]"
	touch $@

.venv/installed-all: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	sh .ci/system-packages $(TEST_PACKAGES)
	$(PIP_INSTALL) --editable ".[basler,cloud,detect,deploy,gentl,live,ros,cluster,dev]"
	touch $@ .venv/installed-demo
