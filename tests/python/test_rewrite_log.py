"""The log of rewrites: it lists what fired, and a compile that it cuts short at any point is still right."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import isomorph
from graphs import build
from isomorph.testing import compile_count, compile_logged, interpret, rewrite_names
from nodes import floats

NETWORK = build(
    """(float[1,16,12,12] x) => (float[1,32,144] y) {
        [first] a = Conv <pads = [1,1,1,1]> (x, k)  [scale] b = Mul(a, s)  [act] c = Relu(b)
        d = Conv <group = 16, pads = [1,1,1,1]> (c, depth)  e = Conv(d, point)  f = Relu(b)
        g = Concat <axis = 1> (e, f)  h = Reshape(g, rows)  y = Softmax(h) }""",
    k=floats(16, 16, 3, 3) / 12,
    s=floats(16, 1, 1),
    depth=floats(16, 1, 3, 3),
    point=floats(16, 16, 1, 1) / 4,
    rows=np.array([1, 32, -1]),
)
FEEDS = {"x": floats(1, 16, 12, 12)}


def test_names_are_known_before_they_fire():
    names = rewrite_names()
    assert {"winograd", "raise-attention", "append-in-place", "loop-nest"} <= set(names)
    assert [name for name in names if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name)] == []


def test_firings_come_in_order_with_their_nodes():
    firings = compile_logged(NETWORK)[1]()
    wanted = [("absorb-scale", 'Mul "scale"'), ("product", 'Conv "first"'), ("fuse-epilogue", 'Relu "act"')]
    assert [firing for firing in firings if firing in wanted] == wanted
    assert {name for name, _ in firings} <= set(rewrite_names())


def test_every_limit_leaves_a_correct_program():
    everything = compile_logged(NETWORK)[1]()
    expected = interpret(NETWORK, FEEDS)["y"]
    for limit in range(len(everything) + 1):
        model, firings = compile_logged(NETWORK, limit=limit)
        assert firings()[:limit] == everything[:limit]
        np.testing.assert_allclose(model.run(FEEDS)["y"], expected, rtol=1e-3, atol=1e-6, err_msg=str(limit))
    assert {name for name, _ in compile_logged(NETWORK, limit=0)[1]()} == {"loop-nest"}


def test_variants_made_at_run_time_are_logged():
    model, firings = compile_logged(build("(float[m] a, float[n] b) => (float y) { c = Add(a, b)  y = Exp(c) }"))
    before = len(firings())
    model.run({"a": floats(3), "b": floats(1)})
    assert len(firings()) > before


@pytest.mark.usefixtures("empty_cache")
def test_a_limited_compile_and_the_cache_of_executables_never_meet():
    limited = compile_logged(NETWORK, limit=0)[0]
    whole = isomorph.compile(NETWORK)
    assert compile_count(whole) == 1
    assert compile_logged(NETWORK, limit=0)[0].as_text() == limited.as_text() != whole.as_text()


def test_concurrent_compiles_keep_their_own_logs():
    def firings(limit):
        return compile_logged(NETWORK, limit=limit)[1]()

    limits = [0, None, 3, None]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(firings, limits)) == list(map(firings, limits))
