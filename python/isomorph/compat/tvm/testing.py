"""`tvm.testing`"""

import sys

import numpy as np
from numpy.typing import ArrayLike

from isomorph.compat._alias import refuse_other_names

__getattr__ = refuse_other_names(__name__)


def main() -> None:
    """Runs the calling file's tests with pytest."""
    import pytest

    sys.exit(pytest.main([sys._getframe(1).f_code.co_filename, *sys.argv[1:]]))


def assert_allclose(actual: ArrayLike, desired: ArrayLike, rtol: float = 1e-7, atol: float = 1e-7) -> None:
    np.testing.assert_equal(np.shape(actual), np.shape(desired))
    np.testing.assert_allclose(np.asarray(actual), np.asarray(desired), rtol=rtol, atol=atol)
