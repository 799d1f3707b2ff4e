"""Each opset keeps its own meaning. The node tests cover the newest; these cover the ones before a change."""

import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import isomorph
from commands import command, report
from graphs import BUILD, assert_refused
from nodes import assert_close, assert_like_onnxruntime, f32, floats, i64, node_model, run_node

ROOT = Path(__file__).parents[2]
X = floats(2, 3, 4)
IMAGE = floats(1, 4, 5, 6)
CHANNELS = [np.abs(floats(4, seed=seed)) for seed in range(4)]
REDUCTIONS = ["Sum", "Prod", "Min", "Max", "Mean", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]

OLD_MEANINGS = [
    *[(op, 7, [X], {}) for op in ("Softmax", "LogSoftmax", "Hardmax")],
    *[(op, 12, [X], {"axis": -2}) for op in ("Softmax", "LogSoftmax", "Hardmax")],
    *[(op, 13, [X], {"axis": -2}) for op in ("Softmax", "LogSoftmax", "Hardmax")],
    *[(f"Reduce{op}", 12, [np.abs(X)], {"axes": [0, -1], "keepdims": 0}) for op in REDUCTIONS],
    ("ReduceMean", 17, [X], {"axes": [1]}),
    ("ReduceSum", 7, [X], {}),
    ("ReduceSum", 13, [X, i64(1)], {}),
    ("ArgMax", 7, [X], {"axis": 1}),
    ("Clip", 10, [X], {"min": -0.5}),
    ("Clip", 7, [f32(np.inf, -np.inf, 1)], {}),
    ("Clip", 11, [X, None, np.float32(0.5)], {}),
    ("Pad", 10, [X], {"pads": [0, 1, 2, 0, -1, 1], "value": 7.0}),
    ("Pad", 7, [X], {"pads": [0, 1, 2, 0, 2, 1], "mode": "reflect"}),
    ("Pad", 11, [X, i64(0, 1, 2, 0, 0, 1), np.float32(7)], {}),
    ("Slice", 9, [X], {"starts": [1, -3], "ends": [1000, -1], "axes": [0, 2]}),
    ("Slice", 9, [X], {"starts": [1], "ends": [2]}),
    ("Slice", 10, [X, i64(-1), i64(-100), i64(2), i64(-2)], {}),
    ("Split", 7, [X], {"axis": 2, "outputs": 2}),
    ("Split", 12, [X], {"axis": -1, "split": [1, 3], "outputs": 2}),
    ("Split", 13, [X, i64(3, 1)], {"axis": 2, "outputs": 2}),
    ("Squeeze", 12, [floats(1, 3, 1)], {"axes": [-1]}),
    ("Squeeze", 7, [floats(1, 3, 1)], {}),
    ("Unsqueeze", 12, [X], {"axes": [4, 0]}),
    ("Upsample", 7, [IMAGE], {"scales": [1.0, 1.0, 2.0, 1.5]}),
    ("Upsample", 8, [IMAGE], {"scales": [1.0, 1.0, 2.0, 3.0], "mode": "linear"}),
    ("Upsample", 9, [IMAGE, f32(1, 1, 1.7, 2)], {"mode": "linear"}),
    ("Resize", 10, [IMAGE, f32(1, 1, 0.6, 1.7)], {}),
    ("Resize", 10, [IMAGE, f32(1, 1, 0.6, 1.7)], {"mode": "linear"}),
    ("Resize", 11, [IMAGE, f32(), f32(1, 1, 0.6, 1.7)], {"mode": "linear"}),
    ("Resize", 11, [IMAGE, f32(), f32(), i64(1, 4, 3, 11)], {"coordinate_transformation_mode": "tf_half_pixel_for_nn"}),
    ("BatchNormalization", 7, [IMAGE, *CHANNELS], {"spatial": 1}),
    ("BatchNormalization", 7, [IMAGE, *[np.abs(floats(4, 5, 6, seed=seed)) for seed in range(4)]], {"spatial": 0}),
    ("BatchNormalization", 9, [IMAGE, *CHANNELS], {"epsilon": 0.1}),
    ("Gemm", 7, [floats(3, 2), floats(4, 3), floats(4)], {"transA": 1, "transB": 1, "beta": 0.5}),
    ("AveragePool", 7, [IMAGE], {"kernel_shape": [2, 3], "pads": [1, 1, 0, 1], "count_include_pad": 1}),
    ("MaxPool", 8, [IMAGE], {"kernel_shape": [2, 3], "strides": [2, 1], "storage_order": 1, "outputs": 2}),
    ("DepthToSpace", 7, [IMAGE], {"blocksize": 2}),
    ("OneHot", 9, [i64(0, 2, 5), i64(3), f32(-1, 4)], {}),
    ("TopK", 9, [X], {"k": 2, "outputs": 2}),
    ("TopK", 10, [X, i64(2)], {"axis": 1, "outputs": 2}),
    ("Scatter", 9, [X[0], i64(1, 0, 2, 1).reshape(1, 4), floats(1, 4, seed=1)], {}),
    ("ScatterElements", 11, [X[0], i64(1, 0, -1, 1).reshape(1, 4), floats(1, 4, seed=1)], {}),
    ("Dropout", 7, [X], {"ratio": 0.3}),
    ("Dropout", 12, [X, np.float32(0.3)], {"outputs": 2}),
    ("GridSample", 16, [IMAGE, floats(1, 3, 2, 2)], {"mode": "bilinear"}),
    ("GridSample", 19, [IMAGE, floats(1, 3, 2, 2)], {"mode": "bicubic"}),
    *[("RoiAlign", opset, [IMAGE, f32(0.5, 1, 4, 3).reshape(1, 4), i64(0)], {"output_width": 2}) for opset in (10, 16)],
    ("QuantizeLinear", 10, [X, np.float32(0.01), np.uint8(100)], {}),
    ("DequantizeLinear", 10, [np.array([-128, 5], np.int8), np.float32(0.5), np.int8(3)], {}),
    ("LSTM", 7, [X, floats(1, 8, 4), floats(1, 8, 2)], {"hidden_size": 2, "outputs": 3}),
    ("GRU", 7, [X, floats(1, 6, 4), floats(1, 6, 2)], {"hidden_size": 2, "outputs": 2}),
    ("DFT", 17, [floats(1, 4, 3, 1)], {}),
    ("DFT", 20, [floats(1, 4, 3, 1)], {}),
    ("LayerNormalization", 11, [X, floats(4), floats(4, seed=1)], {}),
]


@pytest.mark.parametrize(
    ("op_type", "opset", "inputs", "options"), OLD_MEANINGS, ids=lambda x: x if isinstance(x, str | int) else ""
)
def test_meaning_in_opset(op_type, opset, inputs, options):
    assert_like_onnxruntime(op_type, inputs, opset, **options)


def test_group_normalization_scaled_each_group_before_opset_21():
    scale, bias = f32(2, 3), f32(-1, 1)
    by_channel = run_node("GroupNormalization", [IMAGE, scale.repeat(2), bias.repeat(2)], 21, num_groups=2)
    assert_close(run_node("GroupNormalization", [IMAGE, scale, bias], 18, num_groups=2), by_channel)


def test_batch_normalization_trained_when_asked_for_statistics_before_opset_14():
    trained = run_node("BatchNormalization", [IMAGE, *CHANNELS], 14, training_mode=1, outputs=3)
    statistics = [IMAGE.mean((0, 2, 3)), IMAGE.var((0, 2, 3))]
    assert_close(run_node("BatchNormalization", [IMAGE, *CHANNELS], 9, outputs=5), trained + statistics)


def test_the_mask_of_dropout_had_the_type_of_the_data_before_opset_10():
    assert [run_node("Dropout", [X], opset, outputs=2)[1].dtype for opset in (9, 10)] == [np.float32, bool]


def test_split_may_be_uneven_only_from_opset_18():
    assert [len(piece) for piece in run_node("Split", [floats(5)], 18, num_outputs=2, outputs=2)] == [3, 2]
    with pytest.raises(isomorph.Error, match="size 5 cannot be split"):
        run_node("Split", [floats(5)], 13, outputs=2)


def test_every_operator_is_imported_in_every_opset_from_7():
    table = (ROOT / "docs/operators.md").read_text().split("## ai.onnx\n")[1].split("\n## ")[0]
    first = {name: int(opset) for name, opset in re.findall(r"^\| (\w+) \| (\d+)", table, re.MULTILINE)}
    schemas = [schema for schema in onnx.defs.get_all_schemas_with_history() if not schema.domain]
    assert {s.name for s in schemas if first.get(s.name, 1000) > max(s.since_version, 7)} == {"ImageDecoder"}


def test_the_list_of_operators_is_current():
    listed = subprocess.run([BUILD / "isomorph", "inspect", "--operators"], capture_output=True, check=True)
    assert listed.stdout.decode() == (ROOT / "docs/operators.md").read_text().split("-->\n\n")[1]


@pytest.mark.parametrize(("domain", "newest"), [("", 29), ("ai.onnx", 29), ("ai.onnx.ml", 5), ("com.microsoft", 1)])
@pytest.mark.parametrize("in_function", [False, True])
def test_a_newer_opset_is_refused_unless_it_is_asked_for(domain, newest, in_function, tmp_path):
    model, feeds = node_model("Softmax", [X], 21)
    importer = model.functions.add(name="Own", domain="own") if in_function else model
    importer.opset_import.add(domain=domain, version=newest + 1)
    words = f"{domain or 'ai.onnx'} opset {newest + 1}, and the newest that isomorph knows is opset {newest}"
    with pytest.warns(UserWarning, match=words):
        assert_close(isomorph.compile(model, newer_opsets=True).run(feeds).values(), run_node("Softmax", [X], 13))
    for refuser in isomorph.compile, isomorph.from_onnx, isomorph.check:
        assert assert_refused(lambda refuser=refuser: refuser(model), words, "newer_opsets=True").code == "unsupported"

    (path := tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    assert [blocker["cause"] for blocker in report("inspect", path, status=1)["blockers"]] == [f"the model has {words}"]
    assert "--newer-opsets" in command("run", path, status=1).stderr
    for name in "inspect", "run", "check", "diff":
        command(name, path, "--newer-opsets")


@pytest.mark.filterwarnings("error")
def test_a_newer_ir_version_is_refused_only_for_a_field_that_is_new():
    model, feeds = node_model("LeakyRelu", [X], 21, fed=0, alpha=0.5)
    model.ir_version, model.producer_version = 77, "1"
    node, weight, output = model.graph.node[0], model.graph.initializer[0], model.graph.output[0]
    for part in model, model.graph, node, weight, output:
        part.doc_string = "about"
        part.metadata_props.add(key="key", value="value")
    isomorph.compile(model)
    node.attribute[0].MergeFromString(b"\xf8\x07\x01")
    assert_refused(lambda: isomorph.compile(model), "IR version 77", "newer_opsets=True")
    with pytest.warns(UserWarning, match="IR version 77"):
        assert_close(isomorph.compile(model, newer_opsets=True).run(feeds).values(), [np.maximum(X, X / 2)])


@pytest.mark.filterwarnings("ignore:.*isomorph knows")
@pytest.mark.parametrize(
    ("op_type", "opset", "inputs", "attributes", "message"),
    [
        ("Frobnicate", 99, [X], {}, "operator Frobnicate is not supported"),
        ("Relu", 99, [X], {"slope": 0.5}, 'unknown attribute "slope"'),
        ("Relu", 99, [X, X], {}, "unknown input 1"),
        ("Cast", 99, [X], {"to": 55}, "element type 55 is unknown"),
        ("Abs", 13, [X.astype(np.complex64)], {}, "complex"),
        ("StringNormalizer", 21, [np.array(["I"], object)], {"locale": "tr_TR", "stopwords": ["i"]}, "tr_TR"),
        ("StringNormalizer", 21, [np.array(["I"], object)], {"locale": "az", "case_change_action": "LOWER"}, "az"),
        ("Gelu", 19, [X], {}, "Gelu is supported from opset 20"),
        ("Gelu", 20, [X], {"approximate": "cubic"}, '"cubic"'),
        ("Add", 6, [X, f32(1, 2, 3)], {"broadcast": 1, "axis": 1}, "tested"),
        ("Squeeze", 13, [floats(1, 1)], {"axes": [0]}, 'unknown attribute "axes"'),
        ("Squeeze", 11, [floats(1, 1), i64(0)], {}, "unknown input 1"),
        ("LeakyRelu", 16, [X], {"alpha": 1}, '"alpha" has the wrong type'),
    ],
)
def test_the_unknown_is_an_error(op_type, opset, inputs, attributes, message):
    with pytest.raises(isomorph.Error, match=message):
        isomorph.compile(node_model(op_type, inputs, opset, **attributes)[0], newer_opsets=True)


def test_any_locale_serves_where_case_plays_no_part():
    words = np.array(["I", "i"], object)
    assert_like_onnxruntime("StringNormalizer", [words], 21, locale="tr_TR", is_case_sensitive=1, stopwords=["i"])
