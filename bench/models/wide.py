"""Kinds of model that the other groups lack. Each has two cases, of different sizes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from bench.engines import Array, Feeds
from bench.models.exports import Axes, as_module, calibrate, export_varying
from bench.models.samples import Cases, nchw

BATCH, IMAGE, TEXT = {0: "batch"}, {0: "batch", 2: "height", 3: "width"}, {0: "batch", 1: "length"}
TOKENS: Axes = {"input_ids": TEXT, "attention_mask": TEXT}
LENGTHS = [128, 23, 41, 67, 18, 90, 35, 52, 29, 74, 31, 46, 112, 20, 58, 38]
"""Of the rows of a batch, 42% of which is then real."""


def scenes(height: int, width: int, batch: int = 1) -> Array:
    from ultralytics.utils import ASSETS

    files = sorted(ASSETS.glob("*.jpg"))
    return np.concatenate([nchw(Image.open(files[i % 2]).resize((width, height))) for i in range(batch)])


def padded(lengths: list[int], words: int) -> Feeds:
    mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
    return {"input_ids": np.random.default_rng(0).integers(1000, words, mask.shape) * mask, "attention_mask": mask}


def from_torchvision(name: str, **settings: Any) -> Any:
    import torch
    import torchvision

    torch.manual_seed(0)
    return torchvision.models.get_model(name, **settings)


def video(name: str, path: Path) -> Cases:
    network, random = from_torchvision(name), np.random.default_rng(0)
    calibrate(network, random.random((2, 3, 4, 32, 32), np.float32))
    default, other = ({"x": random.random((batch, 3, 4, 56, 56), np.float32)} for batch in (1, 2))
    export_varying(network, default, {"x": BATCH}, path, torchscript=True)
    return {"default": default, "other": other}


def segmenter(name: str, path: Path, *, torchscript: bool = False) -> Cases:
    network = from_torchvision(name, weights_backbone=None)
    calibrate(network, scenes(160, 160, 2))
    labeller = as_module(network, lambda network, x: network(x)["out"].argmax(1))
    export_varying(labeller, {"x": scenes(160, 192, 2)}, {"x": IMAGE}, path, torchscript=torchscript)
    return {"default": {"x": scenes(512, 512)}, "other": {"x": scenes(201, 333, 2)}}


def detector(name: str, path: Path) -> Cases:
    network = from_torchvision(name, weights_backbone=None, num_classes=21)
    calibrate(network.backbone, scenes(320, 320, 2))
    finder = as_module(network, lambda network, x: tuple(network([x])[0].values()))
    default = {"x": scenes(480, 640)[0]}
    export_varying(finder, default, {"x": {1: "height", 2: "width"}}, path, torchscript=True)
    return {"default": default, "other": {"x": scenes(400, 300)[0]}}


def unet(path: Path) -> Cases:
    """A diffusion model's kind: GroupNorm, SiLU, a time embedding, and attention at the bottom."""
    import torch
    from torch import nn

    def block(given: int, made: int) -> Any:
        def forward(layers: Any, x: Any, time: Any) -> Any:
            return layers.second(layers.first(x) + layers.time(time)[:, :, None, None]) + layers.skip(x)

        first, second = (
            nn.Sequential(nn.GroupNorm(16, channels), nn.SiLU(), nn.Conv2d(channels, made, 3, padding=1))
            for channels in (given, made)
        )
        layers = {"first": first, "second": second, "time": nn.Linear(64, made), "skip": nn.Conv2d(given, made, 1)}
        return as_module(nn.ModuleDict(layers), forward)

    def forward(layers: Any, x: Any, t: Any) -> Any:
        angles = t[:, None] * torch.exp(-torch.arange(32) / 4)
        time = torch.cat([angles.sin(), angles.cos()], 1)
        top = layers.top(layers.enter(x), time)
        low = layers.low(layers.down(top), time)
        heads = layers.project(layers.norm(low)).flatten(2).unflatten(1, (3, 4, 32)).transpose(3, 4).unbind(1)
        low = low + nn.functional.scaled_dot_product_attention(*heads).transpose(2, 3).reshape(low.shape)
        return layers.leave(layers.up(torch.cat([nn.functional.interpolate(low, scale_factor=2.0), top], 1), time))

    def feeds(batch: int, *size: int) -> Feeds:
        return {
            "x": random.standard_normal((batch, 4, *size), np.float32),
            "t": random.random(batch, np.float32) * 1000,
        }

    torch.manual_seed(0)
    random = np.random.default_rng(0)
    layers = {
        "enter": nn.Conv2d(4, 64, 3, padding=1),
        "top": block(64, 64),
        "down": nn.Conv2d(64, 64, 3, 2, 1),
        "low": block(64, 128),
        "norm": nn.GroupNorm(16, 128),
        "project": nn.Conv2d(128, 384, 1),
        "up": block(192, 64),
        "leave": nn.Conv2d(64, 4, 3, padding=1),
    }
    cases = {"default": feeds(2, 64, 64), "other": feeds(1, 24, 40)}
    export_varying(as_module(nn.ModuleDict(layers), forward), cases["default"], {"x": IMAGE, "t": BATCH}, path)
    return cases


def tagger(path: Path) -> Cases:
    """Two bidirectional LSTMs over a packed batch."""
    import torch
    from torch import nn

    def forward(layers: Any, ids: Any, lengths: Any) -> Any:
        packed = nn.utils.rnn.pack_padded_sequence(layers.embed(ids), lengths, batch_first=True, enforce_sorted=False)
        return layers.tags(nn.utils.rnn.pad_packed_sequence(layers.lstm(packed)[0], batch_first=True)[0]).log_softmax(
            -1
        )

    def feeds(lengths: list[int]) -> Feeds:
        return {"ids": padded(lengths, 20000)["input_ids"], "lengths": np.array(lengths)}

    torch.manual_seed(0)
    lstm = nn.LSTM(128, 256, 2, bidirectional=True)
    layers = nn.ModuleDict({"embed": nn.Embedding(20000, 128), "lstm": lstm, "tags": nn.Linear(512, 17)})
    export_varying(as_module(layers, forward), feeds(LENGTHS), {"ids": TEXT, "lengths": BATCH}, path, torchscript=True)
    return {"default": feeds(LENGTHS), "other": feeds([25])}


def of_tokens(network: Any, pick: Callable[[Any], Any]) -> Any:
    return as_module(network, lambda network, ids, mask: pick(network(input_ids=ids, attention_mask=mask)))


def reranker(path: Path) -> Cases:
    from transformers import AutoModelForSequenceClassification

    network = AutoModelForSequenceClassification.from_pretrained("cross-encoder/ms-marco-MiniLM-L6-v2")
    export_varying(of_tokens(network, lambda outputs: outputs.logits), padded([9, 5], 20000), TOKENS, path)
    return {"default": padded(LENGTHS, 20000), "other": padded([19], 20000)}


def text_encoder(kind: str, lengths: list[int], path: Path, *, torchscript: bool = False, **settings: Any) -> Cases:
    import torch
    from transformers import AutoConfig, AutoModel

    torch.manual_seed(0)
    sizes = {"hidden_size": 384, "num_attention_heads": 6, "num_hidden_layers": 3, "intermediate_size": 1152}
    network = AutoModel.from_config(AutoConfig.for_model(kind, vocab_size=4000, pad_token_id=0, **sizes, **settings))
    encoder = of_tokens(network, lambda outputs: outputs[0])
    export_varying(encoder, padded([150, 5], 4000), TOKENS, path, torchscript=torchscript)
    return {"default": padded(lengths, 4000), "other": padded([19], 4000)}
