"""Each family that onnxruntime-genai's builder writes in a way of its own, on a prompt and token by token."""

import numpy as np
import onnx
import pytest

import isomorph
from bench import accuracy, models
from bench.engines import onnxruntime_session
from bench.models import tiny
from isomorph.testing import compile_count

pytestmark = pytest.mark.models

# The sliding window is 8 tokens wide. ONNX Runtime takes a later prompt only for a batch of one.
CONVERSATIONS = {"short prompt": (1, [5, *[1] * 6, 3, 1]), "long prompts": (2, [19, 1, 1]), "one token": (1, [1, 1])}


def present_of(name):
    return "present." + name.partition(".")[2]


def without_rounding(path, copy):
    model = onnx.load(path)
    for node in model.graph.node:
        for attribute in node.attribute:
            if attribute.name == "accuracy_level":
                attribute.i = 0
    onnx.save(model, copy)
    return copy


@pytest.mark.parametrize(
    ("name", "rounds"),
    [(name, rounds) for name in models.GROUPS["tiny"] for rounds in (False, True) if "int4" in name or not rounds],
)
def test_a_model_agrees_with_onnx_runtime_with_and_without_a_state(name, rounds, tmp_path):
    # The builder has int4 models round their activations to 8 bits. One that lies at a tie may go either way, and the
    # later ones then differ by whole steps. So they are also run without that, and held to the usual bound.
    path, bound = models.model_path(name), 0.1 if rounds else accuracy.ERROR_BOUND
    if "int4" in name and not rounds:
        path = without_rounding(path, tmp_path / "model.onnx")
    session, model = onnxruntime_session(path, 1), isomorph.compile(path)
    isomorph.compile(path).save(tmp_path / "model.iso")
    loaded = isomorph.load(tmp_path / "model.iso")
    for batch, lengths in CONVERSATIONS.values():
        theirs, ours, seen = tiny.empty_past(session, batch), tiny.empty_past(session, batch), 0
        carried = {past: present_of(past) for past in theirs}
        states = model.state(carried), loaded.state(carried)
        for length in lengths:
            ids = np.random.default_rng(seen).integers(tiny.VOCABULARY, size=(batch, length))
            feeds = tiny.feeds_for(session, ids, seen)
            expected, *presents = session.run(["logits", *carried.values()], feeds | theirs)
            plain = model.run(feeds | ours)
            for outputs in plain, model.run(feeds, state=states[0]), loaded.run(feeds, state=states[1]):
                assert accuracy.error([outputs["logits"]], [expected]) < bound
            theirs, ours = dict(zip(carried, presents, strict=True)), {past: plain[carried[past]] for past in carried}
            assert [x.shape for x in ours.values()] == [x.shape for x in presents]
            seen += length
    assert compile_count(model) <= 1
    assert model.as_text().count("append in place") == sum(past.startswith("past_key_values") for past in carried)
