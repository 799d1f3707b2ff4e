"""Language models of two layers and random weights, as onnxruntime-genai's builder writes each family."""

import contextlib
import io
import runpy
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from bench.engines import Array, Feeds
from bench.models.samples import Cases

WIDTH, VOCABULARY, HEAD, WINDOW = 64, 96, 32, 8
TEXT = {
    "vocab_size": VOCABULARY,
    "hidden_size": WIDTH,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": HEAD,
    "max_position_embeddings": 256,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
VISION = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": WIDTH}
ROTARY = {"rope_type": "default", "rope_theta": 1e4, "mrope_interleaved": True}
LFM2 = TEXT | {"num_attention_heads": 2, "num_key_value_heads": 1, "layer_types": ["conv", "full_attention"]}
QWEN3_5 = TEXT | {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 32,
    "rope_parameters": ROTARY | {"mrope_section": [4, 2, 2], "partial_rotary_factor": 0.5},
}
EXPERTS = {"num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
FAMILIES: dict[str, tuple[str, dict[str, Any]]] = {
    "gemma2": ("Gemma2ForCausalLM", TEXT | {"sliding_window": WINDOW, "query_pre_attn_scalar": HEAD}),
    "lfm2": ("Lfm2ForCausalLM", LFM2 | {"block_auto_adjust_ff_dim": False}),
    "lfm2-moe": ("Lfm2MoeForCausalLM", LFM2 | EXPERTS | {"num_dense_layers": 0}),
    "qwen3-vl": (
        "Qwen3VLForConditionalGeneration",
        {"text_config": TEXT | {"rope_parameters": ROTARY | {"mrope_section": [6, 5, 5]}}, "vision_config": VISION},
    ),
    "qwen3.5": ("Qwen3_5ForConditionalGeneration", {"text_config": QWEN3_5, "vision_config": VISION}),
}
"""The class in transformers, and its configuration."""


def save_random(architecture: str, settings: dict[str, Any], folder: str) -> None:
    import tokenizers
    import torch
    import transformers

    torch.manual_seed(0)
    kind = getattr(transformers, architecture)
    network = kind(kind.config_class(**settings))
    with torch.no_grad():  # The initial values are so small or so even that they would hide errors.
        for weights in network.parameters():
            weights += torch.randn_like(weights) * 0.1
    network.save_pretrained(folder)
    words = tokenizers.models.WordLevel({f"w{i}": i for i in range(VOCABULARY)}, "w0")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(words), eos_token="w2")
    tokenizer.save_pretrained(folder)


def build(architecture: str, settings: dict[str, Any], precision: str, path: Path) -> Cases:
    import onnxruntime

    with tempfile.TemporaryDirectory() as source, tempfile.TemporaryDirectory() as scratch:
        save_random(architecture, settings, source)
        options = ["-i", source, "-p", precision, "-e", "cpu", "-c", scratch, "-o", str(path.parent)]
        # In this process, which has imported PyTorch already.
        with (
            mock.patch.object(sys, "argv", ["builder", *options, "--extra_options", "hf_token=false"]),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")
    session = onnxruntime.InferenceSession(path)
    return {"prompt": feeds_for(session, np.arange(5)[None], 0) | empty_past(session, 1)}


def empty_past(session: Any, batch: int) -> Feeds:
    """A sliding cache has a fixed size, which the caller chooses."""

    def size(name: int | str) -> int:
        if isinstance(name, int):
            return name
        return WINDOW if "sliding" in name else {"batch_size": batch, "kv_cache_dim": HEAD}.get(name, 0)

    caches = [value for value in session.get_inputs() if value.name.startswith("past")]
    return {cache.name: np.zeros([size(name) for name in cache.shape], np.float32) for cache in caches}


def feeds_for(session: Any, ids: Array, seen: int) -> Feeds:
    """What the model takes of the tokens `ids`, which follow `seen` others."""
    batch, total = len(ids), seen + ids.shape[1]
    ranks = {value.name: len(value.shape) for value in session.get_inputs()}
    positions = np.tile(np.arange(seen, total), (batch, 1))
    feeds = {
        "input_ids": ids,
        "inputs_embeds": np.random.default_rng(0).standard_normal((VOCABULARY, WIDTH), np.float32)[ids],
        "attention_mask": np.ones((batch, total), np.int64),
        # Time, height and width, which differ in an image.
        "position_ids": np.stack([positions, positions // 3, positions % 3])
        if ranks.get("position_ids") == 3
        else positions,
    }
    return {name: value for name, value in feeds.items() if name in ranks}
