"""Files that once got the better of a parser. `./dev fuzz --parsers` looks for more."""

import struct

import numpy as np
import onnx
import pytest

from commands import command
from graphs import build


@pytest.fixture
def pass_through(tmp_path):
    """Gives a .npy file of that header and data to a model that returns its input."""

    def run(kind, header, data, status=0):
        model, given, result = (tmp_path / name for name in ["same.onnx", "x.npy", "y.npy"])
        onnx.save(build(f"({kind}[a, b] x) => ({kind}[a, b] y) {{ y = Identity(x) }}"), model)
        given.write_bytes(b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + data)
        finished = command("run", model, "-i", given, "-o", result, status=status)
        return finished.stderr if status else np.load(result).tolist()

    return run


@pytest.mark.parametrize(
    ("kind", "header", "data", "expected"),
    [
        ("uint8", "{'descr': '|u1', 'fortran_order': True , 'shape': (2, 2)}", b"\1\2\3\4", [[1, 3], [2, 4]]),
        ("uint8", "{'descr': '|u1', 'fortran_order': False, 'shape': (1L, 2L)}", b"\1\2", [[1, 2]]),
        ("string", "{'descr': '>S2', 'fortran_order': False, 'shape': (1, 2)}", b"abc\0", [["ab", "c"]]),
        ("string", "{'descr': '|S2', 'fortran_order': False, 'shape': (1, 2)}", b"\xe9ac\0", [[b"\xe9a", b"c"]]),
    ],
    ids=["a space after True", "from Python 2", "bytes have no order", "bytes that are no text"],
)
def test_an_unusual_array_comes_through(pass_through, kind, header, data, expected):
    assert pass_through(kind, header, data) == expected


def test_a_character_beyond_unicode_is_refused(pass_through):
    header = "{'descr': '>U1', 'fortran_order': False, 'shape': (1, 1)}"
    assert "Unicode" in pass_through("string", header, b"0\0\0\0", status=1)
