"""Pipelines that skl2onnx exports, and the operators of ai.onnx.ml one by one, match ONNX Runtime."""

import warnings

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from skl2onnx import to_onnx
from skl2onnx.common import data_types
from sklearn import (
    base,
    calibration,
    cluster,
    compose,
    datasets,
    decomposition,
    ensemble,
    feature_extraction,
    feature_selection,
    gaussian_process,
    impute,
    linear_model,
    multiclass,
    naive_bayes,
    neighbors,
    neural_network,
    pipeline,
    preprocessing,
    svm,
    tree,
)

import isomorph
from graphs import assert_refused
from isomorph.testing import compile_count
from nodes import assert_close, f32, floats, i64, node_model, onnxruntime_outputs
from schemas import assert_defaults_are_the_schemas

ROWS, CLASSES = datasets.make_classification(240, 6, n_informative=5, n_redundant=0, n_classes=4, random_state=0)
ROWS = ROWS.astype(np.float32)
TRAINING, UNSEEN = ROWS[:200], ROWS[200:]
ANSWERS = {
    "two": CLASSES[:200] % 2 * 5 - 2,
    "four": CLASSES[:200],
    "named": np.array(["oak", "ash", "élan", "fir"])[CLASSES[:200]],
}
AMOUNTS = np.sin(TRAINING[:, 0]) + TRAINING[:, 1]


def as_arrays(outputs):
    """A list of maps becomes its keys and its values."""
    for output in outputs:
        if isinstance(output, list):
            yield np.array([sorted(entries) for entries in output])
            yield np.array([[entries[key] for key in sorted(entries)] for entries in output])
        else:
            yield output


def assert_matches(model, *all_feeds):
    compiled = isomorph.compile(model)
    for feeds in all_feeds:
        assert_close(as_arrays(compiled.run(feeds).values()), as_arrays(onnxruntime_outputs(model, feeds)))


def assert_export_matches(estimator, answers, training=TRAINING, unseen=UNSEEN, **options):
    estimator = base.clone(estimator)
    estimator.set_params(**{name: 0 for name in estimator.get_params() if name.endswith("random_state")})
    with warnings.catch_warnings(action="ignore"):
        model = to_onnx(estimator.fit(training, answers), training[:1], **options)
    assert_matches(model, {"X": unseen}, {"X": unseen[:1]})


def name_of(estimator):
    return "".join(repr(estimator).split())[:60]


@pytest.mark.parametrize("answers", ANSWERS)
@pytest.mark.parametrize(
    "classifier",
    [
        linear_model.LogisticRegression(),
        linear_model.RidgeClassifier(),
        svm.SVC(),
        svm.SVC(kernel="poly", coef0=1, probability=True),
        svm.NuSVC(kernel="sigmoid", gamma=0.05),
        tree.DecisionTreeClassifier(),
        ensemble.RandomForestClassifier(12),
        ensemble.GradientBoostingClassifier(n_estimators=10),
    ],
    ids=name_of,
)
def test_classifier(classifier, answers):
    assert_export_matches(pipeline.make_pipeline(preprocessing.StandardScaler(), classifier), ANSWERS[answers])


@pytest.mark.parametrize(
    "classifier",
    [
        svm.LinearSVC(),
        ensemble.HistGradientBoostingClassifier(max_iter=5),
        linear_model.SGDClassifier(loss="log_loss"),
        ensemble.ExtraTreesClassifier(5),
        ensemble.AdaBoostClassifier(n_estimators=4),
        ensemble.BaggingClassifier(n_estimators=3),
        naive_bayes.GaussianNB(),
        neighbors.KNeighborsClassifier(),
        neural_network.MLPClassifier((8,), max_iter=20),
        multiclass.OneVsRestClassifier(linear_model.LogisticRegression()),
        calibration.CalibratedClassifierCV(svm.LinearSVC(), cv=2),
    ],
    ids=name_of,
)
def test_other_classifier(classifier):
    assert_export_matches(classifier, ANSWERS["four"])


@pytest.mark.parametrize(
    "estimator",
    [
        linear_model.Ridge(),
        svm.SVR(),
        svm.NuSVR(kernel="linear"),
        svm.LinearSVR(),
        svm.OneClassSVM(),
        ensemble.HistGradientBoostingRegressor(max_iter=5),
        ensemble.RandomForestRegressor(10),
        ensemble.GradientBoostingRegressor(n_estimators=20),
        preprocessing.MinMaxScaler(),
        preprocessing.RobustScaler(),
        preprocessing.Normalizer(),
        preprocessing.Normalizer("l1"),
        preprocessing.Normalizer("max"),
        preprocessing.Binarizer(threshold=0.3),
        preprocessing.PolynomialFeatures(),
        preprocessing.KBinsDiscretizer(encode="onehot-dense"),
        feature_selection.SelectKBest(feature_selection.f_regression, k=3),
        decomposition.PCA(3),
        cluster.KMeans(3),
    ],
    ids=name_of,
)
def test_regressor_or_transformer(estimator):
    assert_export_matches(estimator, AMOUNTS)


@pytest.mark.parametrize("estimator", [linear_model.Ridge(), ensemble.RandomForestRegressor(4)], ids=name_of)
def test_several_targets(estimator):
    assert_export_matches(estimator, np.stack([AMOUNTS, -2 * AMOUNTS + 1], axis=1))


@pytest.mark.parametrize("estimator", [svm.SVC(), ensemble.RandomForestClassifier(4)], ids=name_of)
def test_doubles(estimator):
    assert_export_matches(
        estimator, ANSWERS["four"], TRAINING.astype(np.float64), UNSEEN.astype(np.float64), options={"zipmap": False}
    )


@pytest.mark.parametrize("options", [{}, {"separators": [" ", "[,.]"]}], ids=["pattern", "separators"])
def test_text(options):
    words = feature_extraction.text.TfidfVectorizer(ngram_range=(1, 2)).fit(
        ["the cat sat", "a Dog ran, far", "cat and dog"]
    )
    model = to_onnx(
        words,
        initial_types=[("X", data_types.StringTensorType([None, 1]))],
        options={id(words): {**options, "locale": "C"}},
    )
    assert_matches(model, {"X": np.array([["The cat and a dog."], [""], ["dog ran,far  far"]], object)})


def test_gaps_are_filled_from_neighbours():
    rows = ROWS[:, :3].copy()
    rows[::4, 1] = rows[1::7, 2] = np.nan
    with warnings.catch_warnings(action="ignore"):
        model = to_onnx(impute.KNNImputer(n_neighbors=3).fit(rows[:100]), rows[:1])
    compiled = isomorph.compile(model, cache=False)
    cases = [{"X": x} for x in (rows[100:], rows[100:101], rows[100:105], ROWS[100:, :3].copy())]
    for run in (compiled.run, lambda feeds: isomorph.load(compiled.to_bytes()).run(feeds)):
        for feeds in cases:
            assert_close(run(feeds).values(), onnxruntime_outputs(model, feeds))
    assert compile_count(compiled) <= 2


def test_a_table_with_text_and_gaps():
    random = np.random.default_rng(0)
    table = np.empty((200, 4), object)
    table[:, :2] = np.where(random.random((200, 2)) < 0.2, np.nan, TRAINING[:, :2])
    table[:, 2:] = random.choice(["north", "south", "öst", ""], (200, 2))
    columns = compose.make_column_transformer(
        (pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler()), [0, 1]),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), [2]),
        (preprocessing.OrdinalEncoder(), [3]),
    )
    fitted = pipeline.make_pipeline(columns, ensemble.RandomForestClassifier(5, random_state=0)).fit(
        table, ANSWERS["named"]
    )
    inputs = [("numbers", data_types.FloatTensorType([None, 2])), ("words", data_types.StringTensorType([None, 2]))]
    table[0, 2] = "never seen"
    assert_matches(
        to_onnx(fitted, initial_types=inputs), {"numbers": table[:, :2].astype(np.float32), "words": table[:, 2:]}
    )


def test_a_dictionary_as_input():
    fitted = feature_extraction.DictVectorizer().fit([{"b": 1, "a": 2}, {"c": 3}])
    entries = data_types.DictionaryType(data_types.StringTensorType([1]), data_types.FloatTensorType([1]))
    assert_matches(to_onnx(fitted, initial_types=[("X", entries)]), {"X": {"c": 0.5, "z": 9.0, "a": -1.0}})


def ml_model(op_type, inputs, opset=3, **options):
    model, feeds = node_model(op_type, inputs, 21, domain="ai.onnx.ml", fed=len(inputs), **options)
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", opset))
    return model, feeds


WORDS = np.array([["b", "?"], ["a", "b"]], object)


@pytest.mark.parametrize(
    ("op_type", "inputs", "options"),
    [
        ("CategoryMapper", [WORDS], {"cats_strings": ["a", "b"], "cats_int64s": [7, 3], "default_int64": 9}),
        ("CategoryMapper", [i64(3, 4)], {"cats_strings": ["a", "b"], "cats_int64s": [7, 3]}),
        ("LabelEncoder", [WORDS], {"opset": 1, "classes_strings": ["b", "a"]}),
        ("LabelEncoder", [i64(1, 5)], {"opset": 1, "classes_strings": ["b", "a"], "default_string": "none"}),
        (
            "LabelEncoder",
            [f32(np.nan, -0.0, 2)],
            {"opset": 4, "keys_floats": [0.0, np.nan], "values_strings": ["0", "n"]},
        ),
        ("OneHotEncoder", [f32(2, 5, 4)], {"cats_int64s": [4, 2]}),
        ("Imputer", [i64(1, -1, 3)[None]], {"imputed_value_int64s": [7, 8, 9], "replaced_value_int64": -1}),
        ("Normalizer", [np.array([[0, 0], [-1, -4], [2, 1]], np.int64)], {"norm": "MAX"}),
        ("Scaler", [i64(1, 2, 3)], {"offset": [1.0], "scale": [0.5]}),
        ("FeatureVectorizer", [floats(2, 3), floats(2, 1)], {"inputdimensions": [2, 2]}),
        ("ArrayFeatureExtractor", [WORDS[0], i64(1, 1, 0)], {}),
        ("ZipMap", [f32(0.25, 0.75)], {"classlabels_int64s": [9, 4]}),
        ("SVMRegressor", [floats(3, 2)], {"coefficients": [1.0, 2.0], "rho": [0.5], "kernel_params": [0.0, 0.0, 0.0]}),
        (
            "LinearClassifier",
            [floats(5, 2)],
            {"coefficients": [1.0, 2.0], "intercepts": [0.5], "classlabels_ints": [3, 8], "outputs": 2},
        ),
        *(
            (
                "LinearRegressor",
                [f32(0.2, 0, 0.9)[None]],
                {"coefficients": np.eye(3).ravel(), "targets": 3, "post_transform": name},
            )
            for name in ("SOFTMAX", "SOFTMAX_ZERO", "LOGISTIC")
        ),
        ("LinearRegressor", [f32(0.2, 0.6)[:, None]], {"coefficients": [1.0], "post_transform": "PROBIT"}),
    ],
)
def test_operator(op_type, inputs, options):
    model, feeds = ml_model(op_type, inputs, **options)
    assert_matches(model, feeds)
    assert_defaults_are_the_schemas(model)


@pytest.mark.parametrize("form", ["DENSE", "SPARSE"])
def test_cast_map(form):
    model, _ = ml_model("CastMap", [f32(0)], cast_to="TO_INT64", map_form=form, max_map=6)
    entries = helper.make_map_type_proto(TensorProto.INT64, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
    model.graph.input[0].type.CopyFrom(entries)
    assert_matches(model, {"x0": {4: 1.5, 1: -7.0, 2: 3.0}})


def test_an_unknown_category_can_be_an_error():
    source, feeds = ml_model(
        "OneHotEncoder", [np.array(["b", "a", "c", "d"], object)], cats_strings=["a", "b"], zeros=0
    )
    assert_refused(lambda: isomorph.compile(source).run(feeds), "tested", "element 2 ", "none of the 2 categories")
    assert_matches(source, {"x0": np.array(["b", "a", "a", "b"], object)})


EDGES = [-np.inf, -1.0, 0.0, 0.5, 2.0, np.inf]
AWKWARD_ROWS = np.random.default_rng(0).choice([*EDGES, np.nan, -0.0, 0.7], (203, 3)).astype(np.float32)


def random_trees(prefix, weights, targets, trees=11):
    """Full trees of depth 3 with every kind of test."""
    random = np.random.default_rng(1)
    ids = np.tile(np.arange(15), trees)
    owners = np.repeat(np.arange(trees), 15)
    is_leaf = ids >= 7
    modes = random.choice([f"BRANCH_{test}" for test in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")], ids.size)
    return {
        "nodes_treeids": owners,
        "nodes_nodeids": ids,
        "nodes_modes": np.where(is_leaf, "LEAF", modes).tolist(),
        "nodes_featureids": random.integers(3, size=ids.size),
        "nodes_values": random.choice(EDGES, ids.size),
        "nodes_missing_value_tracks_true": random.integers(2, size=ids.size),
        "nodes_truenodeids": np.where(is_leaf, 0, 2 * ids + 1),
        "nodes_falsenodeids": np.where(is_leaf, 0, 2 * ids + 2),
        f"{prefix}_treeids": owners[is_leaf],
        f"{prefix}_nodeids": ids[is_leaf],
        f"{prefix}_ids": random.choice(targets, 8 * trees),
        f"{prefix}_weights": random.uniform(*weights, 8 * trees),
    }


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_trees_with_every_kind_of_test(aggregate):
    trees = random_trees("target", (-1, 1), range(5))
    assert_matches(
        *ml_model("TreeEnsembleRegressor", [AWKWARD_ROWS], n_targets=5, aggregate_function=aggregate, **trees)
    )


@pytest.mark.parametrize("base", [{}, {"base_values": [0.1]}], ids=["", "base"])
@pytest.mark.parametrize(
    ("weights", "transform"), [((0, 0.09), "NONE"), ((-1, 1), "NONE"), ((-1, 1), "LOGISTIC"), ((0, 0.09), "LOGISTIC")]
)
def test_two_classes_from_one_score(weights, transform, base):
    trees = random_trees("class", weights, [0])
    assert_matches(
        *ml_model(
            "TreeEnsembleClassifier",
            [AWKWARD_ROWS],
            outputs=2,
            classlabels_int64s=[4, 9],
            post_transform=transform,
            **base,
            **trees,
        )
    )


def test_trees_give_the_same_bits_for_any_batch_and_threads():
    model, feeds = ml_model(
        "TreeEnsembleRegressor",
        [AWKWARD_ROWS],
        symbolic=True,
        n_targets=1,
        **random_trees("target", (-1, 1), [0], trees=70),
    )
    alone = isomorph.compile(model, threads=1)
    row_by_row = np.concatenate([alone.run({"x0": row[None]})["y0"] for row in AWKWARD_ROWS])
    np.testing.assert_array_equal(isomorph.compile(model, threads=3).run(feeds)["y0"], row_by_row)


def test_membership_tests():
    def tensor(values, dtype=np.float32):
        return onnx.numpy_helper.from_array(np.array(values, dtype))

    model, feeds = ml_model(
        "TreeEnsemble",
        [AWKWARD_ROWS],
        opset=5,
        n_targets=1,
        tree_roots=[0],
        nodes_modes=tensor([6, 6], np.uint8),
        nodes_featureids=[0, 2],
        nodes_splits=tensor([0, 0]),
        nodes_missing_value_tracks_true=[0, 1],
        nodes_truenodeids=[1, 0],
        nodes_trueleafs=[0, 1],
        nodes_falsenodeids=[2, 1],
        nodes_falseleafs=[1, 1],
        membership_values=tensor([2, 0, -np.inf, 0.5, np.nan, -1, np.nan]),
        leaf_targetids=[0, 0, 0],
        leaf_weights=tensor([1, 2, 3]),
    )
    first, _, last = AWKWARD_ROWS.T
    expected = np.where(np.isin(first, [2, 0, -np.inf, 0.5]), np.where((last == -1) | np.isnan(last), 1, 2), 3)
    np.testing.assert_array_equal(isomorph.compile(model).run(feeds)["y0"][:, 0], expected)


@pytest.mark.parametrize(
    ("attribute", "value", "words"),
    [
        ("nodes_truenodeids", 0, "cycle"),
        ("nodes_falsenodeids", 99, "no node 99"),
        ("nodes_featureids", 3, "need 4 features"),
        ("nodes_featureids", -1, "feature"),
        ("target_ids", 1, "target"),
    ],
)
def test_a_malformed_tree_is_refused(attribute, value, words):
    trees = random_trees("target", (0, 1), [0])
    trees[attribute][0] = value
    model, feeds = ml_model("TreeEnsembleRegressor", [AWKWARD_ROWS], n_targets=1, **trees)
    assert_refused(lambda: isomorph.compile(model).run(feeds), "tested", words)


@pytest.mark.parametrize(("dtype", "features"), [(np.float32, 6), (np.float32, 40), (np.float64, 40)])
@pytest.mark.parametrize(
    ("estimator", "answers"),
    [
        (neighbors.KNeighborsClassifier(), ANSWERS["four"]),
        (neighbors.KNeighborsRegressor(weights="distance"), AMOUNTS),
        (gaussian_process.GaussianProcessRegressor(gaussian_process.kernels.RBF(5), alpha=1, optimizer=None), AMOUNTS),
    ],
    ids=["classifier", "regressor", "process"],
)
def test_estimators_that_take_distances_with_cdist(estimator, answers, dtype, features):
    rows = np.hstack([ROWS, floats(240, features - 6)]).astype(dtype)
    options = {"optim": "cdist"} | ({"zipmap": False} if base.is_classifier(estimator) else {})
    assert_export_matches(estimator, answers, rows[:200], rows[200:], options=options)


def test_feature_hasher():
    words = np.array([["oak", "ash", "oak"], ["élan", "", "a longer word"]], object)
    hasher = feature_extraction.FeatureHasher(16, input_type="string", dtype=np.float32).fit(words)
    model = to_onnx(hasher, initial_types=[("X", data_types.StringTensorType([None, 3]))])
    assert_matches(model, {"X": words}, {"X": words[:1]})
