import importlib

import pytest

from stereo import RigsightError
from stereo.support.extras import needs_extra


def test_a_missing_extra_names_the_install_command_in_one_line():
    with pytest.raises(RigsightError, match=r'^[^\n]*pip install "\.\[cloud\]"$'), needs_extra("cloud"):
        importlib.import_module("no_such_package")
