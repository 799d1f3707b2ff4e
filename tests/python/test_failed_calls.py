"""A call that raises changes nothing, in a state or in the caller's buffers."""

import signal

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import isomorph
from graphs import assert_refused, build
from isomorph.compat import onnxruntime as layer
from nodes import floats

HISTORY = """(float[b, n] x, float[b, l] past, int64[k] i) => (float y, float z, float present) {
    present = Concat <axis = 1> (past, x)  y = ReduceSum (present, one)  z = Gather <axis = 1> (present, i) }"""
STEP = {"x": np.float32([[1]]), "i": np.int64([0])}


@pytest.fixture(scope="module", params=["plain", "in place", "loaded"])
def history(request):
    model = isomorph.compile(build(HISTORY, one=np.int64([1])), opt_level=0 if request.param == "plain" else 3)
    return isomorph.load(model.to_bytes()) if request.param == "loaded" else model


def read_only(array):
    array.flags.writeable = False
    return array


FAILURES = {
    "shape": ({}, {"z": np.zeros(3, np.float32)}),
    "type": ({}, {"z": np.zeros((1, 1))}),
    "no array": ({}, {"z": [[0.0]]}),
    "read-only": ({}, {"z": read_only(np.zeros((1, 1), np.float32))}),
    "name": ({}, {"w": np.zeros((1, 1), np.float32)}),
    "carried": ({}, {"present": np.zeros((1, 3), np.float32)}),
    "index": ({"i": np.int64([9])}, {}),
    "batch": ({"x": np.ones((2, 1), np.float32)}, {}),
    "set": ({"past": np.ones((1, 7), np.float32)}, {"z": np.zeros(3, np.float32)}),
}


@pytest.mark.parametrize("earlier", [0, 2])
@pytest.mark.parametrize("failure", FAILURES)
def test_a_refused_call_leaves_the_state_and_the_other_buffers(history, failure, earlier):
    state, y, (feeds, out) = history.state({"past": "present"}), np.float32([[-1]]), FAILURES[failure]
    for _ in range(earlier):
        history.run(STEP, state=state)
    assert_refused(lambda: history.run(STEP | feeds, state=state, out={"y": y} | out))
    assert_refused(lambda: history.run(STEP, state=state, out=[y]), "out")
    assert y == -1
    assert state["past"].size == earlier
    assert history.run(STEP, state=state, out={"y": y})["y"] is y
    assert y == earlier + 1


def test_a_result_that_numpy_cannot_hold_leaves_the_state():
    graph = """(float[n] x, float[l] past) => (float y, float present) {
        present = Concat <axis = 0> (past, x)  total = ReduceSum (x)  y = Reshape (total, deep) }"""
    model = isomorph.compile(build(graph, deep=np.ones(70, np.int64)))
    state = model.state({"past": "present"})
    with pytest.raises(ValueError, match="dimensions"):
        model.run({"x": [1]}, state=state)
    assert state["past"].size == 0


def test_running_out_of_memory_midway_leaves_the_state():
    graph = """(float[n] x, float[l] past, int64[1] size) => (float y, float present) {
        present = Concat <axis = 0> (past, x)  total = ReduceSum (present)  y = Expand (total, size) }"""
    model = isomorph.compile(build(graph))
    state = model.state({"past": "present"})
    model.run({"x": [1], "size": [1]}, state=state)
    with pytest.raises(MemoryError):
        model.run({"x": [2], "size": [1 << 45]}, state=state)
    assert state["past"].tolist() == [1]


def attention():
    """It writes its keys and values where `last` says. Then an index can fail, and `u` can break an assumption."""
    source = build("""(float[b, s, 64] x, float[b, 1, l, 16] k, float[b, 1, l, 16] v, int32[b] last, int32 total,
        int64[1] i, float[?] u, float[?] w) => (float y, float k2, float v2) {
        a, k2, v2 = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 1> (x, , , k, v, last, total)
        picked = Gather <axis = 2> (a, i)  sum = ReduceSum <keepdims = 0> (picked)
        big = Greater (u, sum)  rows = NonZero (big)  count = Shape <start = 1> (rows)  some = Expand (sum, count)
        y = Add (some, w) }""")
    source.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return source


def decode(seed, last, total, **changes):
    feeds = {"x": floats(2, 1, 64, seed=seed), "last": np.int32(last), "total": np.int32(total), "i": [0]}
    return feeds | {"u": np.float32([1e9] * 3), "w": np.float32([0] * 3)} | changes


@pytest.mark.parametrize("loaded", [False, True])
@pytest.mark.parametrize(
    "failure",
    [{"i": [99]}, {"w": np.float32([0, 0])}, {"w": np.float32([0]), "out": {"y": np.zeros(9, np.float32)}}],
    ids=["index", "check", "retried"],
)
def test_rows_that_were_written_over_in_place_come_back(failure, loaded):
    model = isomorph.compile(attention())
    model = isomorph.load(model.to_bytes()) if loaded else model
    assert model.as_text().count("append in place") == 2
    state = model.state({"k": "k2", "v": "v2"})
    for step in range(6):
        model.run(decode(step, [step, step], step + 1), state=state)
    before, twin = dict(state), state.copy()

    feeds = decode(9, [1, 3], 6, **failure)
    out = feeds.pop("out", None)
    assert_refused(lambda: model.run(feeds, state=state, out=out))
    np.testing.assert_equal(dict(state), before)
    np.testing.assert_equal(*(model.run(decode(9, [1, 3], 6), state=each) for each in (state, twin)))
    np.testing.assert_equal(dict(state), dict(twin))
    assert not np.array_equal(state["k"], before["k"])


def test_a_past_that_is_cut_before_rows_are_added_comes_back():
    graph = """(float[n] x, float[l] past, int64[1] i) => (float y, float present) {
        kept = Slice (past, zero, last)  present = Concat <axis = 0> (kept, x)  y = Gather (present, i) }"""
    model = isomorph.compile(build(graph, zero=np.int64([0]), last=np.int64([-1])))
    state = model.state({"past": "present"})
    model.run({"x": [1, 2, 3], "past": [0], "i": [0]}, state=state)
    model.run({"x": [4, 5], "i": [0]}, state=state)
    assert_refused(lambda: model.run({"x": [6, 7], "i": [9]}, state=state))
    assert state["past"].tolist() == [1, 2, 4, 5]


def count_until_ctrl_c(call):
    """How often `call` returned. Python looks for a signal after a built-in function, but not after one of its own."""
    returned = 0
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.0005)
        while True:
            call(returned + 1)
            returned += 1
    except KeyboardInterrupt:
        return returned
    finally:
        signal.signal(signal.SIGALRM, previous)


def test_ctrl_c_at_any_moment_stops_a_call_whole_or_not_at_all(history):
    def call(_):
        history.run(STEP, state=state, out=out)

    for _ in range(200):
        state, out = history.state({"past": "present"}), {"y": np.float32([[0]])}
        assert count_until_ctrl_c(call) == state["past"].size == out["y"]


def test_ctrl_c_at_any_moment_lets_kernels_write_all_of_an_array_or_none():
    model = isomorph.compile(build("(float[n] x, float k) => (y, z) { y = Mul(x, k)  z = ReduceMax(y) }"))
    ones, out = np.ones(20000, np.float32), {"y": np.zeros(20000, np.float32)}

    def call(number):
        model.run({"x": ones, "k": number}, out=out)

    for _ in range(200):
        call(0)
        assert count_until_ctrl_c(call) == out["y"].min() == out["y"].max()


def test_a_signal_handler_can_read_a_state_in_the_middle_of_a_call_but_not_change_it(history):
    state, returned, seen = history.state({"past": "present"}), 0, []

    def handler(*_):
        try:
            state.truncate(1 << 40)
        except isomorph.Error:
            seen.append(state["past"].size == returned)
        signal.setitimer(signal.ITIMER_REAL, 0.0005 * (len(seen) < 20))

    previous = signal.signal(signal.SIGALRM, handler)
    handler()
    while len(seen) < 20:
        history.run(STEP, state=state)
        returned += 1
    signal.signal(signal.SIGALRM, previous)
    assert all(seen)


def bound(second):
    source = build("(float[1] x) => (float a, float b, float c) { a = Neg(x)  b = Abs(x)  c = Add(x, x) }")
    session, x, first = layer.InferenceSession(source.SerializeToString()), np.float32([1]), np.float32([0])
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_ortvalue_output("a", layer.OrtValue.ortvalue_from_numpy(first))
    binding.bind_output("b")
    binding.bind_ortvalue_output("c", layer.OrtValue.ortvalue_from_numpy(second))
    return session, binding, x


@pytest.mark.parametrize("second", [np.float32([0, 0]), np.float64([0]), read_only(np.float32([0]))])
def test_a_bound_buffer_that_does_not_fit_leaves_the_others(second):
    session, binding, _ = bound(second)
    with pytest.raises((RuntimeError, ValueError)):
        session.run_with_iobinding(binding)
    first, fresh, _ = binding.get_outputs()
    assert_array_equal(first.numpy(), [0])
    assert not fresh.has_value()


def test_ctrl_c_at_any_moment_fills_all_bound_outputs_or_none():
    session, binding, x = bound(np.float32([0]))

    def call(number):
        x[0] = number
        session.run_with_iobinding(binding)

    for _ in range(200):
        call(0)
        last = count_until_ctrl_c(call)
        assert [value.item() for value in binding.copy_outputs_to_cpu()] == [-last, last, 2 * last]
