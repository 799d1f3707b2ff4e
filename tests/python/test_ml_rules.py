"""Corners of ai.onnx.ml that converters seldom reach. ONNX's text decides, and where it is silent ONNX Runtime."""

import numpy as np
import pytest

from graphs import assert_refused
from isomorph.testing import interpret
from nodes import assert_close, f32, i64, node_model, onnxruntime_outputs

ROWS = np.float32([[-1, 0], [1, 1], [1, -1]])
WEIGHTS = f32(0.25, 0.75, 0.375)


def model_of(op_type, x=ROWS, **attributes):
    return node_model(op_type, [x], 21, domain="ai.onnx.ml", outputs=1 + ("Classifier" in op_type), **attributes)


def run(op_type, x=ROWS, **attributes):
    return list(interpret(*model_of(op_type, x, **attributes)).values())


def tree(prefix, target=0):
    """Each of the rows reaches a leaf of its own."""
    return {
        "nodes_treeids": [0] * 5,
        "nodes_nodeids": [0, 1, 2, 3, 4],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "BRANCH_GT", "LEAF", "LEAF"],
        "nodes_featureids": [0, 0, 1, 0, 0],
        "nodes_values": [0.0] * 5,
        "nodes_truenodeids": [1, 0, 3, 0, 0],
        "nodes_falsenodeids": [2, 0, 4, 0, 0],
        f"{prefix}_treeids": [0] * 3,
        f"{prefix}_nodeids": [1, 3, 4],
        f"{prefix}_ids": [target] * 3,
        f"{prefix}_weights": WEIGHTS.tolist(),
    }


def test_the_root_need_not_be_listed_first():
    backwards = {name: column[::-1] for name, column in tree("target").items()}
    assert_close(run("TreeEnsembleRegressor", n_targets=1, **backwards), [WEIGHTS[:, None]])


def test_the_only_class_is_every_rows_label():
    assert_close(
        run("TreeEnsembleClassifier", classlabels_int64s=[7], **tree("class")), [i64(7, 7, 7), WEIGHTS[:, None]]
    )
    outputs = run("LinearClassifier", classlabels_ints=[7], coefficients=[1.0, 0.0], intercepts=[0.0])
    assert_close(outputs, [i64(7, 7, 7), ROWS[:, :1]])


def test_one_target_is_transformed_too():
    outputs = run("TreeEnsembleRegressor", n_targets=1, post_transform="LOGISTIC", **tree("target"))
    assert_close(outputs, [1 / (1 + np.exp(-WEIGHTS[:, None]))])


def test_a_target_without_votes_has_its_base_value():
    outputs = run("TreeEnsembleRegressor", n_targets=2, base_values=[1.0, 2.0], **tree("target"))
    assert_close(outputs, [np.stack([WEIGHTS + 1, f32(2, 2, 2)], axis=1)])


LINEAR = {"kernel_params": [0.0] * 3, "rho": [0.5, -3.0]}


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("TreeEnsembleClassifier", {"classlabels_int64s": [4, 9], **tree("class", target=1)}),
        ("SVMClassifier", {"classlabels_ints": [4, 9], "coefficients": [1.0, 2.0, 3.0, 1.0], **LINEAR}),
        ("SVMRegressor", {"coefficients": [1.0, 2.0], **LINEAR}),
        ("OneHotEncoder", {"x": f32(np.nan, 0.5, 1), "cats_int64s": [0, 1]}),
    ],
    ids=["votes for the second class alone", "first rho of a classifier", "first rho of a regressor", "NaN"],
)
def test_like_onnxruntime(op_type, attributes):
    assert_close(run(op_type, **attributes), onnxruntime_outputs(*model_of(op_type, **attributes)))


DUELS = {
    "classlabels_ints": [1, 2, 3],
    "vectors_per_class": [1] * 3,
    "support_vectors": [1.0] * 6,
    "coefficients": [1.0] * 6,
}


@pytest.mark.parametrize(
    ("op_type", "attributes", "word"),
    [
        ("LinearRegressor", {"coefficients": [1.0] * 4, "targets": 2, "intercepts": [1.0]}, "intercepts"),
        ("LinearRegressor", {"coefficients": [1.0] * 2, "intercepts": [1.0] * 3}, "intercepts"),
        ("LinearClassifier", {"coefficients": [1.0] * 2, "intercepts": [1.0], "classlabels_ints": [1, 2, 3]}, "labels"),
        ("SVMClassifier", {**DUELS, "rho": [1.0]}, "rho"),
        ("SVMClassifier", {**DUELS, "rho": [1.0] * 3, "prob_a": [1.0] * 3, "prob_b": [1.0]}, "prob_b"),
        ("TreeEnsembleRegressor", {"n_targets": 2, "base_values": [1.0], **tree("target")}, "base_values"),
        ("TreeEnsembleRegressor", {"n_targets": 1, "base_values": [1.0, 2.0], **tree("target")}, "base_values"),
        ("Imputer", {"x": ROWS[:, :1], "imputed_value_floats": [1.0, 2.0]}, "imputed_value_floats"),
        ("Imputer", {"x": ROWS[:, :1], "imputed_value_int64s": [1]}, "imputed_value_floats"),
        ("Scaler", {"x": ROWS[:, :1], "offset": [1.0, 2.0], "scale": [1.0, 2.0]}, "offset"),
    ],
)
def test_a_list_of_the_wrong_length_is_not_broadcast(op_type, attributes, word):
    assert_refused(lambda: run(op_type, **attributes), "tested", word)
