from stereo.support.compiling import njit


def test_a_users_own_function_compiles_unannounced(caplog):
    assert njit(eval("lambda x: x + 1", {}))(1) == 2
    assert not caplog.text
