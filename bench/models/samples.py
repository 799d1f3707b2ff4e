"""Inputs that look enough like real ones to exercise a model."""

from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from bench.engines import Array, Feeds

Cases = dict[str, Feeds]

SENTENCE = "A compiler should be fast without tuning, and it should never be wrong in silence. "


def nchw(image: Image.Image, mean: float = 0.0, deviation: float = 1.0) -> Array:
    pixels = (np.asarray(image.convert("RGB"), np.float32) / 255 - mean) / deviation
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None])


def photos(size: int, mean: float = 0.0, deviation: float = 1.0) -> Array:
    """Eight views of the two photographs in the ultralytics package."""
    from ultralytics.utils import ASSETS

    files = sorted(ASSETS.glob("*.jpg"))
    views = [Image.open(file).rotate(turn).resize((size, size)) for turn in (0, 15, 90, 180) for file in files]
    return np.concatenate([nchw(view, mean, deviation) for view in views])


def imagenet_photos(size: int = 224) -> Array:
    return photos(size, mean=0.45, deviation=0.225)


def page(width: int, height: int) -> Array:
    """Lines of black text on white, scaled as PP-OCR expects."""
    image = Image.new("RGB", (width, height), "white")
    for top in range(6, height - 30, 56):
        ImageDraw.Draw(image).text((8, top), SENTENCE[top % 7 :], "black", ImageFont.load_default(30))
    return nchw(image, 0.5, 0.5)


def tokens(repository: str, length: int) -> Array:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer: Any = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    if hasattr(tokenizer, "compile"):  # From 1.0 on; the exporter's transformers needs an older version.
        tokenizer = tokenizer.compile()
    return np.array([tokenizer.encode(SENTENCE * 40).ids[:length]], np.int64)
