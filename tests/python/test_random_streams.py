"""A node's `seed` attribute starts a stream, which goes on from call to call."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import isomorph
from commands import report
from graphs import assert_refused, build
from isomorph.testing import compile_count
from nodes import node_model

NOISE = build("""(float[n] a, float[n] b, int64[1] i) => (float[] y, float[] sum, float[] other) {
    other = RandomUniform <shape = [8], seed = 2.0> ()  y = RandomNormal <shape = [8], seed = 0.0> ()
    picked = Gather(y, i)  both = Add(a, b)  sum = Add(both, picked) }""")
USUAL = {"a": np.zeros(3, np.float32), "b": np.zeros(3, np.float32), "i": np.int64([0])}
BROADCAST = USUAL | {"b": np.zeros(1, np.float32)}


def draws(model, *calls):
    return [model.run(feeds)["y"].tobytes() for feeds in calls]


@pytest.fixture(scope="module")
def stream():
    return draws(isomorph.compile(NOISE), *[USUAL] * 200)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes"),
    [
        ("RandomNormal", [], {"shape": [64], "seed": 0.0}),
        ("RandomUniform", [], {"shape": [64], "seed": 1.5}),
        ("RandomNormalLike", [np.zeros(64, np.float32)], {"seed": 0.0}),
        ("RandomUniformLike", [np.zeros(64, np.float32)], {"seed": 0.0}),
        ("Bernoulli", [np.full(64, 0.5, np.float32)], {"seed": 0.0}),
        ("Multinomial", [np.zeros((1, 9), np.float32)], {"sample_size": 64, "seed": 0.0}),
        ("Dropout", [np.ones(64, np.float32), np.float32(0.5), np.array(True)], {"seed": 0}),
    ],
)
def test_each_operator_draws_anew_and_a_new_model_starts_again(op_type, inputs, attributes):
    source, feeds = node_model(op_type, inputs, 21, **attributes)
    first, second = (
        [model.run(feeds)["y0"].tobytes() for _ in range(20)] for model in map(isomorph.compile, [source] * 2)
    )
    assert len(set(first)) == 20
    assert first == second


def test_variants_and_saved_models_follow_the_same_stream(stream):
    model, calls = isomorph.compile(NOISE, cache=False), [USUAL, BROADCAST, USUAL, BROADCAST]
    assert draws(model, *calls) == stream[:4]
    assert compile_count(model) == 2
    for again in isomorph.load(model.to_bytes()), pickle.loads(pickle.dumps(model)):
        assert draws(again, *calls) == stream[:4]
    assert draws(model, USUAL) == stream[4:5]


def test_a_stream_does_not_depend_on_the_other_nodes(stream):
    assert draws(isomorph.compile(NOISE, outputs=["y"]), USUAL, USUAL) == stream[:2]


def test_threads_share_the_stream(stream):
    model = isomorph.compile(NOISE)
    with ThreadPoolExecutor(4) as pool:
        drawn = pool.map(lambda _: draws(model, *[USUAL] * 50), range(4))
    assert sorted(draw for some in drawn for draw in some) == sorted(set(stream))


def test_a_call_that_raises_leaves_the_stream(stream):
    for model in isomorph.compile(NOISE), isomorph.load(isomorph.compile(NOISE).to_bytes()):
        assert_refused(lambda model=model: model.run(USUAL | {"i": np.int64([8])}), "out of range")
        assert_refused(lambda model=model: model.run(USUAL, out={"y": np.zeros(3, np.float32)}), "out['y']")
        assert draws(model, USUAL) == stream[:1]


def test_a_function_that_is_called_by_name_draws_from_the_stream(stream):
    model = isomorph.compile(isomorph.ir.parse(str(isomorph.from_onnx(NOISE))))
    assert [model.call("main", *USUAL.values())[0].tobytes() for _ in range(2)] == stream[:2]


def test_the_option_repeats_every_call_and_overrides_the_attribute():
    def drawn(attribute, seed):
        source = build(f"() => (float[] y) {{ y = RandomNormal <shape = [8]{attribute}> () }}")
        return draws(isomorph.compile(source, seed=seed), {}, {})

    assert len({*drawn(", seed = 1.0", 5), *drawn(", seed = 2.0", 5), *drawn("", 5)}) == 1
    assert drawn(", seed = 1.0", 5) != drawn(", seed = 1.0", 6)
    assert len(set(draws(isomorph.compile(NOISE, seed=5), USUAL, BROADCAST))) == 1


def test_check_and_diff_can_judge_such_a_model(tmp_path):
    assert isomorph.check(NOISE, USUAL)
    assert isomorph.diff(NOISE, BROADCAST) is None
    isomorph.compile(NOISE).save(path := tmp_path / "noise.iso")
    report("run", path, "--output", tmp_path / "first.npz")
    assert report("check", path, "--expected", tmp_path / "first.npz")["agrees"]
