"""States: what they hold, and that keys and values grow in place."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import isomorph
from graphs import assert_refused, build, run_python
from nodes import floats, node_model

CARRIED = {"past": "present"}
HISTORY = """(float[batch, 2, n, 4] x, float[batch, 2, length, width] past) => (float total, float present) {
    present = Concat <axis = 2> (past, x)  total = ReduceSum <keepdims = 0> (present, along) }"""


@pytest.fixture(scope="module", params=[0, 3], ids=["plain", "in place"])
def history(request):
    return isomorph.compile(build(HISTORY, along=np.array([2])), opt_level=request.param)


def rows(count, seed=0):
    return np.round(floats(3, 2, count, 4, seed=seed) * 8)


def filled(model, *counts):
    state, pieces = model.state(CARRIED), [rows(count, seed) for seed, count in enumerate(counts)]
    for piece in pieces:
        model.run({"x": piece}, state=state)
    return state, np.concatenate(pieces, axis=2)


def test_a_state_feeds_each_call_from_the_last(history):
    state, so_far = history.state(CARRIED), rows(0)
    assert state["past"].shape == (0, 2, 0, 4)
    for seed, count in enumerate([5, 1, 0, 1, 259, 1, 1, 700, 1]):
        so_far = np.concatenate([so_far, rows(count, seed)], axis=2)
        outputs = history.run({"x": rows(count, seed)}, state=state)
        assert list(outputs) == ["total"]
        assert_array_equal(outputs["total"], so_far.sum(axis=2))
        assert_array_equal(state["past"], so_far, strict=True)


def test_a_plain_call_returns_the_whole_present_and_leaves_the_past_alone(history):
    past = rows(9)
    present = history.run({"x": rows(2, 1), "past": past[:, :, :5]})["present"]
    assert_array_equal(present, np.concatenate([rows(9)[:, :, :5], rows(2, 1)], axis=2))
    assert_array_equal(past, rows(9))


def test_what_is_read_is_a_copy(history):
    state, content = filled(history, 3, 1)
    state["past"][:] = 0
    assert_array_equal(state["past"], content)
    assert list(state) == ["past"]
    assert "present" not in state


@pytest.mark.parametrize("duplicate", [isomorph.State.copy, copy.copy, copy.deepcopy])
def test_copies_go_their_own_ways(history, duplicate):
    state, content = filled(history, 3, 1)
    twin = duplicate(state)
    for seed, each in enumerate([state, twin]):
        history.run({"x": rows(1, 10 + seed)}, state=each)
    for seed, each in enumerate([state, twin]):
        assert_array_equal(each["past"], np.concatenate([content, rows(1, 10 + seed)], axis=2))


@pytest.mark.parametrize("length", [0, 2, 4, 100])
def test_truncate(history, length):
    state, content = filled(history, 3, 1)
    state.truncate(length)
    history.run({"x": rows(2, 9)}, state=state)
    assert_array_equal(state["past"], np.concatenate([content[:, :, :length], rows(2, 9)], axis=2))


def test_reset_also_forgets_the_batch(history):
    state, _ = filled(history, 3)
    state.reset()
    history.run({"x": rows(2)[:1]}, state=state)
    assert_array_equal(state["past"], rows(2)[:1])


def test_feeding_a_carried_input_sets_it_and_never_writes_it(history):
    state, _ = filled(history, 3)
    given = rows(6, 7)
    history.run({"x": rows(1), "past": given}, state=state)
    state.truncate(2)
    history.run({"x": rows(1)}, state=state)
    assert_array_equal(state["past"], np.concatenate([given[:, :, :2], rows(1)], axis=2))
    assert_array_equal(given, rows(6, 7))


def test_a_failed_call_changes_nothing(history):
    state, content = filled(history, 3, 1)
    assert_refused(lambda: history.run({"x": rows(1)[:2]}, state=state))
    assert_array_equal(state["past"], content)


def test_states_share_a_model_across_threads(history):
    with ThreadPoolExecutor(4) as pool:
        for state, content in pool.map(lambda count: filled(history, count, *[1] * 50), range(8)):
            assert_array_equal(state["past"], content)


def test_calls_on_one_state_take_turns(history):
    state = history.state(CARRIED)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: history.run({"x": rows(1)}, state=state), range(200)))
    assert_array_equal(state["past"], rows(1).repeat(200, axis=2))


def test_misuse(history):
    state, _ = filled(history, 1)
    other = isomorph.compile(build(HISTORY, along=np.array([2])))
    assert_refused(lambda: history.state({"present": "past"}), "present")
    assert_refused(lambda: history.state({"past": "future"}), "future")
    assert_refused(lambda: history.state({"past": "total"}), "total", "rank")
    assert_refused(lambda: history.state(["past"]), "list")
    assert_refused(lambda: other.run({"x": rows(1)}, state=state), "state")
    assert_refused(lambda: history.run({"x": rows(1)}, state={}), "state")
    assert_refused(lambda: state.truncate(-1), "-1")
    assert_refused(lambda: state.truncate(1.5), "1.5")
    with pytest.raises(KeyError):
        state["x"]


def test_a_recurrent_state_starts_as_zeros_of_the_batch():
    model = isomorph.compile(
        build("(float[?, 3] x, float[?, 3] h) => (float y, float g) { g = Add(x, h)  y = Neg(g) }")
    )
    state, x = model.state({"h": "g"}), floats(2, 3)
    assert_array_equal([model.run({"x": x}, state=state)["y"] for _ in range(2)], [-x, -2 * x])
    assert_refused(lambda: state.truncate(1), '"h"')


def test_a_past_that_is_used_twice_or_feeds_two_inputs():
    model = isomorph.compile(
        build("""(float[1] x, float[n] a, float[m] b) => (float up, float down, float old) {
            minus = Neg(x)  up = Concat <axis = 0> (a, x)  down = Concat <axis = 0> (a, minus)
            old = Concat <axis = 0> (b, minus) }""")
    )
    state = model.state({"a": "up", "b": "up"})
    for number in (1, 2, 3):
        outputs = model.run({"x": np.float32([number])}, state=state)
    assert [list(each) for each in (*state.values(), *outputs.values())] == [[1, 2, 3]] * 2 + [[1, 2, -3]] * 2


def grouped_query_model():
    empty = floats(1, 1, 0, 16)
    inputs = [floats(1, 1, 64), None, None, empty, empty, np.int32([0]), np.int32(1)]
    options = {"fed": 7, "outputs": 3, "symbolic": True, "num_heads": 2, "kv_num_heads": 1}
    source, _ = node_model("GroupQueryAttention", inputs, 21, domain="com.microsoft", **options)
    source.graph.input[0].type.tensor_type.shape.dim[2].dim_value = 64
    return isomorph.compile(source)


def test_grouped_query_attention_gives_the_same_bits_with_a_state():
    model, total = grouped_query_model(), 0
    state, past = model.state({"x3": "y1", "x4": "y2"}), dict.fromkeys(["x3", "x4"], floats(1, 1, 0, 16))
    assert model.as_text().count("append in place") == 2
    for count in [20, 1, 1, 300, 1]:
        total += count
        feeds = {"x0": floats(1, count, 64, seed=total), "x5": np.int32([total - 1]), "x6": np.int32(total)}
        expected, past["x3"], past["x4"] = model.run(feeds | past).values()
        assert_array_equal(model.run(feeds, state=state)["y0"], expected)
        assert_array_equal(state["x3"], past["x3"])


@pytest.mark.parametrize("branching", [False, True])
def test_a_step_takes_no_memory_for_a_second_cache(branching):
    """The cache holds 128 MB, so a copy of it would raise the peak."""
    step = "present = Concat <axis = 1> (past, x)  total = ReduceSum (present)"
    if branching:
        step = f"""total, present = If (go) <then_branch = a () => (float total, float present) {{ {step} }},
            else_branch = b () => (float t, float p) {{ p = Identity(x)  t = ReduceSum(x) }}>"""
        step = step.replace("total", "t2").replace("present", "p2").replace("t2, p2 = If", "total, present = If")
    script = f"""
import re, numpy as np, isomorph, onnx
model = isomorph.compile(onnx.parser.parse_model('''<ir_version: 10, opset_import: ["": 21]>
test (float[b, n, 1024] x, float[b, m, 1024] past, bool go) => (float total, float present) {{ {step} }}'''))
state = model.state({{"past": "present"}})
model.run({{"x": np.ones((2, 16384, 1024), np.float32), "go": True}}, state=state)
model.trim()
open("/proc/self/clear_refs", "w").write("5")
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
before = peak()
for _ in range(3):
    model.run({{"x": np.ones((2, 1, 1024), np.float32), "go": True}}, state=state)
print((peak() - before) // 1024)
"""
    assert int(run_python("-c", script)) < 32
