"""Models of many families, unedited, against ONNX Runtime."""

import numpy as np
import pytest

import isomorph
from bench import accuracy, models
from bench.engines import onnxruntime_session
from bench.models.samples import page
from graphs import build
from isomorph.testing import compile_count
from nodes import floats


def assert_matches(name, cases):
    """One compile serves all the cases, but for the general variant."""
    path = models.model_path(name)
    compiled, reference = isomorph.compile(path), accuracy.reference(path)
    for feeds in cases:
        assert accuracy.error(compiled.run(feeds).values(), reference(feeds)) < accuracy.ERROR_BOUND
    assert compile_count(compiled) <= 1


@pytest.mark.models
@pytest.mark.parametrize("name", ["dinov2", "whisper-encoder"])
def test_exported_model(name):
    assert_matches(name, models.cases(name).values())


@pytest.mark.models
@pytest.mark.parametrize("name", ["dlrm", "fasttext"])
def test_embedding_bags(name, tmp_path):
    path, cases = models.model_path(name), list(models.cases(name).values())
    uneven = {**cases[0], "offsets": cases[0]["offsets"] // 50 * 50}  # Many bags are empty.
    cases.append(uneven)
    assert_matches(name, cases)
    isomorph.compile(path).save(tmp_path / "bags.iso")
    results = isomorph.load(tmp_path / "bags.iso").run(uneven).values()
    assert accuracy.error(results, accuracy.reference(path)(uneven)) < accuracy.ERROR_BOUND


def test_minilm_with_padded_batches():
    cases = models.cases("minilm")
    batch = {name: np.repeat(array[:, :37], 3, axis=0) for name, array in cases["128-tokens"].items()}
    batch["attention_mask"][1, 20:] = 0
    assert_matches("minilm", [*cases.values(), batch])


@pytest.mark.parametrize(("rate", "samples"), [(16000, 576), (8000, 288)])
def test_silero_follows_a_stream(rate, samples):
    path = models.model_path("silero-vad")
    compiled, reference = isomorph.compile(path), accuracy.reference(path)
    ours = theirs = np.zeros((2, 2, 128), np.float32)
    for chunk in np.sin(np.arange(20 * samples, dtype=np.float32) ** 1.2 / 30).reshape(10, 2, samples):
        feeds = {"input": chunk, "sr": np.array(rate)}
        speech, ours = compiled.run({**feeds, "state": ours}).values()
        expected, theirs = reference({**feeds, "state": theirs})
        assert accuracy.error([speech, ours], [expected, theirs]) < accuracy.ERROR_BOUND


def test_paddles_table_decoder_loops_until_it_breaks():
    path = models.model_path("slanet-plus")
    compiled, reference = isomorph.compile(path), accuracy.reference(path)
    loaded = isomorph.load(compiled.to_bytes())
    for feeds in [models.cases("slanet-plus")["default"], {"x": np.concatenate([page(320, 256), -page(320, 256)])}]:
        for model in (compiled, loaded):
            assert accuracy.error(model.run(feeds).values(), reference(feeds)) < accuracy.ERROR_BOUND
    assert compile_count(compiled) <= 2


@pytest.mark.models
def test_piper_at_two_lengths():
    feeds = models.cases("piper")["default"]
    assert_matches("piper", [feeds, {**feeds, "input": feeds["input"][:, :9], "input_lengths": np.array([9])}])


@pytest.mark.models
def test_dynamic_yolo_at_several_sizes():
    image = models.cases("yolo11n-dynamic")["default"]["images"]
    sizes = [image, image[..., :96, :160], np.concatenate([image[..., :64, :32], image[..., -64:, -32:]])]
    assert_matches("yolo11n-dynamic", [{"images": np.ascontiguousarray(x)} for x in sizes])


@pytest.mark.models
@pytest.mark.parametrize("name", ["yolo11n-nms", "kokoro"])
def test_a_model_on_which_onnx_runtime_disagrees_with_itself(name):
    path, feeds = models.model_path(name), models.cases(name)["default"]
    expected, peer = accuracy.reference(path)(feeds), onnxruntime_session(path, threads=1).run(None, feeds)
    assert accuracy.is_right(name, isomorph.compile(path).run(feeds).values(), expected, peer)
    assert not accuracy.is_right(name, [np.zeros_like(expected[0])], expected, peer)


def test_a_slice_that_always_overshoots_needs_no_second_variant():
    graph = """(float[n] x) => (float[] y) <int64[1] zero = {0}, int64[1] many = {600}> {
      shape = Shape (x)
      end = Mul (shape, many)
      y = Slice (table, zero, end)
    }"""
    compiled = isomorph.compile(build(graph, table=floats(20)), cache=False)
    np.testing.assert_array_equal(compiled.run({"x": floats(3)})["y"], floats(20))
    assert compile_count(compiled) == 1


def test_the_general_variant_of_a_long_chain_of_broadcasts_compiles():
    steps = " ".join(
        f"r{i} = Reshape (x{i}, s{i})  x{i + 1} = Add (r{i}, y)  s{i + 1} = Shape (x{i + 1})" for i in range(60)
    )
    model = build(f"(float[2, n] x0, float[2, m] y) => (float[] x60) {{ s0 = Shape (x0)  {steps} }}")
    outputs = isomorph.compile(model).run({"x0": np.zeros((2, 1), np.float32), "y": np.ones((2, 3), np.float32)})
    np.testing.assert_array_equal(outputs["x60"], np.full((2, 3), 60))
