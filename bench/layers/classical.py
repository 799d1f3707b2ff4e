"""The makers for ai.onnx.ml."""

from functools import partial
from typing import Any

import numpy as np
from onnx.numpy_helper import from_array

from bench.engines import Array
from bench.layers.draw import Draw, Maker, Node, vocabulary

FEATURES = 30
CLASSES = 3


def rows(d: Draw) -> Array:
    return d.normal(d.size(1, 5000), FEATURES)


def numbers(d: Draw, count: int) -> list[float]:
    return [float(x) for x in d.normal(count, scale=0.2)]


def forest(d: Draw) -> tuple[Array, Array, Array]:
    """For each node of some full trees: its tree, its number there, and whether it is a leaf."""
    size = 2 ** d.pick(4, 7) - 1
    trees, nodes = np.divmod(np.arange(d.size(10, 100) * size), size)
    return trees, nodes, nodes >= size // 2


def trees(d: Draw, prefix: str, **options: Any) -> Node:
    tree, node, is_leaf = forest(d)
    columns = {
        "nodes_treeids": tree,
        "nodes_nodeids": node,
        "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_featureids": d.integers(0, FEATURES, len(node)),
        "nodes_values": d.normal(len(node)),
        "nodes_truenodeids": (2 * node + 1) * ~is_leaf,
        "nodes_falsenodeids": (2 * node + 2) * ~is_leaf,
        f"{prefix}_treeids": tree[is_leaf],
        f"{prefix}_nodeids": node[is_leaf],
        f"{prefix}_ids": tree[is_leaf] % CLASSES,
        f"{prefix}_weights": d.uniform(0, 1, is_leaf.sum()),
    }
    return Node(rows(d), **{name: column.tolist() for name, column in columns.items()}, **options)


def tree_ensemble(d: Draw) -> Node:
    tree, node, is_leaf = forest(d)
    places = np.where(is_leaf, is_leaf.cumsum(), (~is_leaf).cumsum()) - 1
    (inner,) = np.nonzero(~is_leaf)
    options: dict[str, Any] = {
        "tree_roots": places[node == 0].tolist(),
        "nodes_featureids": d.integers(0, FEATURES, len(inner)).tolist(),
        "nodes_splits": from_array(d.normal(len(inner))),
        "nodes_modes": from_array(np.zeros(len(inner), np.uint8)),
        "leaf_targetids": (tree[is_leaf] % CLASSES).tolist(),
        "leaf_weights": from_array(d.normal(is_leaf.sum())),
    }
    for side, step in ("true", 1), ("false", 2):
        children = inner + node[inner] + step
        options[f"nodes_{side}nodeids"] = places[children].tolist()
        options[f"nodes_{side}leafs"] = is_leaf[children].astype(int).tolist()
    return Node(rows(d), n_targets=CLASSES, **options)


def linear(d: Draw, **options: Any) -> Node:
    return Node(rows(d), coefficients=numbers(d, CLASSES * FEATURES), intercepts=numbers(d, CLASSES), **options)


def support_vectors(d: Draw, is_classifier: bool) -> Node:
    count = d.size(30, 300, CLASSES)
    options: dict[str, Any] = {"n_supports": count, "coefficients": numbers(d, count), "rho": [0.1]}
    if is_classifier:
        options = {"classlabels_ints": range(CLASSES), "vectors_per_class": [count // CLASSES] * CLASSES, "outputs": 2}
        options |= {"coefficients": numbers(d, count * (CLASSES - 1)), "rho": numbers(d, CLASSES)}
    options |= {"kernel_type": d.pick("RBF", "RBF", "POLY", "LINEAR"), "kernel_params": [0.03, 1.0, 3.0]}
    return Node(rows(d), support_vectors=numbers(d, count * FEATURES), **options)


def label_encoder(d: Draw) -> Node:
    count, codes = d.size(8, 20_000), range(len(vocabulary()))
    by_word = Node(d.words(count), keys_strings=vocabulary(), values_int64s=codes)
    return d.pick(by_word, Node(d.integers(0, 600, count), keys_int64s=codes, values_floats=numbers(d, len(codes))))


MAKERS: dict[str, Maker] = {
    "ArrayFeatureExtractor": lambda d: Node(rows(d), d.integers(0, FEATURES, 9)),
    "Binarizer": lambda d: Node(rows(d), threshold=0.5),
    "CastMap": lambda d: Node(dict(enumerate(numbers(d, d.size(8, 2000))))),
    "CategoryMapper": lambda d: Node(d.words(d.size(8, 5000)), cats_strings=vocabulary(), cats_int64s=range(500)),
    "DictVectorizer": lambda d: Node(dict.fromkeys(d.words(d.size(8, 300)), 1.5), string_vocabulary=vocabulary()),
    "FeatureVectorizer": lambda d: Node(x := rows(d), -x, fed=2, inputdimensions=[FEATURES] * 2),
    "Imputer": lambda d: Node(rows(d).round(), imputed_value_floats=numbers(d, FEATURES), replaced_value_float=0.0),
    "LabelEncoder": label_encoder,
    "LinearClassifier": partial(linear, classlabels_ints=range(CLASSES), post_transform="SOFTMAX", outputs=2),
    "LinearRegressor": partial(linear, targets=CLASSES),
    "Normalizer": lambda d: Node(abs(rows(d)), norm=d.pick("MAX", "L1", "L2")),
    "OneHotEncoder": lambda d: Node(d.integers(0, 50, d.size(8, 5000), 1), cats_int64s=range(50)),
    "SVMClassifier": partial(support_vectors, is_classifier=True),
    "SVMRegressor": partial(support_vectors, is_classifier=False),
    "Scaler": lambda d: Node(rows(d), offset=numbers(d, FEATURES), scale=numbers(d, FEATURES)),
    "TreeEnsemble": tree_ensemble,
    "TreeEnsembleClassifier": partial(trees, prefix="class", classlabels_int64s=range(CLASSES), outputs=2),
    "TreeEnsembleRegressor": partial(trees, prefix="target", n_targets=CLASSES),
    "ZipMap": lambda d: Node(rows(d)[:500], classlabels_int64s=range(FEATURES)),
}
