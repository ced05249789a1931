import subprocess
import sys
from pathlib import Path


def test_loader_processes(tmp_path):
    """Forking a process that holds the whole suite's libraries, browser and memory has ended it without a word."""
    cases = Path(__file__).with_name("forking_cases.py")
    command = [sys.executable, "-m", "pytest", cases, "--basetemp", tmp_path / "cases", "-p", "no:cacheprovider"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
