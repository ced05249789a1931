import os
import subprocess
import sys


def test_a_command_on_a_slim_server_says_what_to_install(tmp_path):
    failure = "libGL.so.1: cannot open shared object file: No such file or directory"
    (tmp_path / "cv2.py").write_text(f"raise ImportError({failure!r})")
    command = [sys.executable, "-c", "import stereo.cli; stereo.cli.app()", "simulate", "-o", tmp_path / "out"]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode == 1
    assert "apt install libgl1" in done.stderr
    assert "Traceback" not in done.stderr
