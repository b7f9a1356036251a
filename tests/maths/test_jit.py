import numba
import pytest

from active_il.maths.jit import jit


def test_a_function_compiles_where_no_cache_can_be_written():
    names = {}
    exec("def double(x): return 2 * x", names)  # with no file, numba finds no folder for it
    with pytest.raises(RuntimeError, match="no locator"):
        numba.njit(cache=True)(names["double"])
    assert jit(names["double"])(4) == 8
