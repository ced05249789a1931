import os
import subprocess
import sys

import pytest
from hypothesis import settings

# The tests run in parallel, and never look for real cameras.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", PYLON_CAMEMU="2", HF_HUB_DISABLE_TELEMETRY="1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def run_in_own_process(request, tmp_path):
    """Run a file of cases that lies beside the test."""

    def run(name):
        cases = request.path.with_name(name)
        command = [sys.executable, "-m", "pytest", cases, "--basetemp", tmp_path / "cases", "-p", "no:cacheprovider"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return run
