"""Real encoders, decoders and speech models, and the examples that use them."""

import subprocess

import numpy as np
import pytest

import isomorph
from bench import accuracy, models
from bench.decoding import greedy, presents_of, with_plain_run, with_state
from bench.engines import onnxruntime_session
from graphs import ROOT, run_python, start_python

pytestmark = pytest.mark.models


@pytest.mark.parametrize(
    ("name", "attentions"),
    [("smollm2", 30), ("distilgpt2", 6), ("whisper-decoder", 16), ("minilm-optimised", 6), ("magika", 0)],
)
def test_a_model_agrees_with_onnx_runtime_and_its_attention_is_fused(name, attentions):
    model, reference = isomorph.compile(models.model_path(name)), accuracy.reference(models.model_path(name))
    for feeds in models.cases(name).values():
        assert accuracy.error(model.run(feeds).values(), reference(feeds)) < accuracy.ERROR_BOUND
    assert model.as_text().count("attention 6x") == attentions


@pytest.mark.parametrize(("name", "steps", "caches"), [("smollm2", 200, 60), ("distilgpt2", 50, 12)])
def test_a_decoder_with_a_state_chooses_onnx_runtimes_tokens(name, steps, caches):
    model, prompt = isomorph.compile(models.model_path(name)), models.cases(name)["prompt-128"]
    decoders = with_state(model), with_plain_run(onnxruntime_session(models.model_path(name), 1))
    ours, theirs = (
        list(greedy(step, prompt["input_ids"][:, :9], 0, steps, "position_ids" in prompt)) for step, _ in decoders
    )
    assert ours == theirs
    assert model.as_text().count("append in place") == caches


def test_whispers_merged_decoder_chooses_onnx_runtimes_tokens():
    path, encoder = models.model_path("whisper-decoder"), accuracy.reference(models.model_path("whisper-encoder"))
    feeds = models.cases("whisper-decoder")["first-step"]
    feeds["encoder_hidden_states"] = encoder(models.cases("whisper-encoder")["default"])[0]
    model, session, presents = isomorph.compile(path), onnxruntime_session(path, 1), presents_of(feeds)
    state = model.state({past: present for past, present in presents.items() if "decoder" in past})
    for step in range(20):
        ours = model.run({name: value for name, value in feeds.items() if name not in state}, state=state)["logits"]
        theirs, *caches = session.run(["logits", *presents.values()], feeds)
        assert ours[0, -1].argmax() == theirs[0, -1].argmax()
        assert accuracy.error([ours], [theirs]) < accuracy.ERROR_BOUND
        feeds |= {past: cache for past, cache in zip(presents, caches, strict=True) if past in state or step == 0}
        feeds |= {"input_ids": theirs[:, -1:].argmax(axis=2), "use_cache_branch": np.array([True])}
    assert model.as_text().count("append in place") == 8


def test_a_voice_detector_keeps_its_memory_in_a_state():
    path, feeds = models.model_path("silero-vad"), models.cases("silero-vad")["default"]
    model, reference = isomorph.compile(path), accuracy.reference(path)
    state = model.state({"state": "stateN"})
    for _ in range(3):
        ours = model.run({"input": feeds["input"], "sr": feeds["sr"]}, state=state)["output"]
        theirs, feeds["state"] = reference(feeds)
        assert accuracy.error([ours, state["state"]], [theirs, feeds["state"]]) < accuracy.ERROR_BOUND


def test_the_example_searches_by_meaning():
    assert "dough" in run_python(ROOT / "examples" / "search.py", "How is bread made?").splitlines()[0]


def test_the_examples_speak_a_sentence_and_transcribe_it(tmp_path):
    run_python(ROOT / "examples" / "speak.py", "The weather is lovely today.", tmp_path / "speech.wav")
    assert "weather is lovely today" in run_python(ROOT / "examples" / "transcribe.py", tmp_path / "speech.wav")


def test_the_example_chats_and_remembers():
    chat = start_python(ROOT / "examples" / "chat.py", models.model_path("smollm2").parent, stdin=subprocess.PIPE)
    printed, complaints = chat.communicate(
        "What is the capital of France?\nWhich river runs through it?\n", timeout=600
    )
    assert chat.returncode == 0, complaints
    _, first, second, _ = printed.split("> ")
    assert "Paris" in first
    assert "Seine" in second
