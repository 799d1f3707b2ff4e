"""Video, segmentation, detection, diffusion, recurrent and masked text models, against ONNX Runtime."""

import pytest

import isomorph
from bench import accuracy, models
from isomorph.testing import compile_count


@pytest.mark.models
@pytest.mark.parametrize("name", models.select(["wide"]))
def test_both_cases_match_after_saving(name, tmp_path):
    model = isomorph.compile(models.model_path(name), cache=False)
    model.save(tmp_path / "model.iso")
    loaded, reference = isomorph.load(tmp_path / "model.iso"), accuracy.reference(models.model_path(name))
    for feeds in models.cases(name).values():
        assert accuracy.error(loaded.run(feeds).values(), reference(feeds)) < accuracy.ERROR_BOUND
    assert compile_count(model) <= 2
