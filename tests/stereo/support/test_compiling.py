import subprocess
import sys

from numba import njit

import stereo.support.compiling  # noqa: F401


def test_a_cached_kernel_runs_without_loading_the_compiler():
    code = (
        "import sys, numpy, stereo\n"
        "print(stereo.Camera(image_size=(8, 8), matrix=numpy.eye(3)).project([2, 4, 2]))\n"
        "print('numba.np.arraymath' in sys.modules)"
    )
    outputs = [subprocess.check_output([sys.executable, "-c", code], text=True) for _ in range(2)]
    assert outputs[1].splitlines() == ["[1. 2.]", "False"]


def test_a_users_own_function_compiles_unannounced(caplog):
    assert njit(eval("lambda x: x + 1", {}))(1) == 2
    assert not caplog.text
