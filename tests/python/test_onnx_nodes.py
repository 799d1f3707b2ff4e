"""ONNX's own node tests, compiled, through isomorph.backend. Each passes at its own tolerance or is listed here."""

import warnings

import onnx
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import isomorph
import isomorph.backend

with warnings.catch_warnings(action="ignore"):
    CASES = {case.name.removeprefix("test_"): case for case in load_model_tests(kind="node")}

REFUSED = {
    **{
        f"image_decoder_decode_{kind}_rgb": "ImageDecoder"
        for kind in ("bmp", "jpeg", "jpeg2k", "png", "pnm", "tiff", "webp")
    },
    **{f"image_decoder_decode_jpeg_{colours}": "ImageDecoder" for colours in ("bgr", "grayscale")},
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": "AveragePool",
}
"""Each test that is refused, with the name that the error must give."""

RANDOM = {
    *(f"bernoulli{kind}{form}" for kind in ("", "_double", "_seed") for form in ("", "_expanded")),
    *(f"training_dropout{ratio}{mask}" for ratio in ("", "_default") for mask in ("", "_mask")),
}
"""These expect NumPy's own random numbers, so only types and shapes can agree. Their statistics are tested apart."""


def as_arrays(values):
    return [onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value for value in values]


def assert_similar(output, expected, case):
    """ONNX's own comparison, which by itself cannot take a scalar in a sequence."""
    if isinstance(expected, list):
        assert isinstance(output, list)
        for pair in zip(output, expected, strict=True):
            assert_similar(*pair, case)
    else:
        Runner.assert_similar_outputs([expected], [output], case.rtol, case.atol)


def runs_of(case):
    prepared = isomorph.backend.prepare(case.model)
    return [(prepared.run(as_arrays(inputs)), as_arrays(expected)) for inputs, expected in case.data_sets]


@pytest.mark.parametrize("name", sorted(CASES.keys() - REFUSED.keys() - RANDOM))
def test_passes(name):
    case = CASES[name]
    for outputs, expected in runs_of(case):
        assert_similar(list(outputs), expected, case)


@pytest.mark.parametrize("name", sorted(RANDOM))
def test_random_result_has_the_right_type(name):
    for outputs, expected in runs_of(CASES[name]):
        assert [(x.dtype, x.shape) for x in outputs] == [(x.dtype, x.shape) for x in expected]


@pytest.mark.parametrize("name", REFUSED)
def test_is_refused_by_name(name):
    with pytest.raises(isomorph.Error, match=f"(?s)unsupported.*{REFUSED[name]}"):
        runs_of(CASES[name])


def test_at_least_97_percent_pass():
    assert len(REFUSED) + len(RANDOM) <= 0.03 * len(CASES)


def test_imported_modules_parse_back_and_are_well_typed():
    """And those with control flow or sequences give the same results after a pass of the user's."""
    structural = []
    for name in sorted(CASES.keys() - REFUSED.keys() - RANDOM):
        case = CASES[name]
        try:
            module = isomorph.from_onnx(case.model)
        except isomorph.Error as error:
            if "decides the model's structure" not in error.cause:
                raise
            structural.append(name)
            continue
        isomorph.ir.assert_structural_equal(isomorph.ir.parse(str(module)), module)
        isomorph.transform.normalize(module)
        if name.startswith(("if", "loop", "scan", "sequence", "optional", "gru")):
            model = isomorph.compile(case.model, passes=[isomorph.transform.normalize])
            for inputs, expected in case.data_sets:
                feeds = dict(zip((value.name for value in model.inputs), as_arrays(inputs), strict=True))
                assert_similar(list(model.run(feeds).values()), as_arrays(expected), case)
    assert len(structural) < len(CASES) / 5, structural
