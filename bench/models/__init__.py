"""The model set. Each model is a folder that holds model.onnx and one .npz file of inputs for each case."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from bench.models import bags, downloads, exports, tiny, wide
from bench.models.downloads import ONNXOCR, RAPIDOCR
from bench.models.samples import Cases

FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "isomorph-dev", "models")


@dataclass(frozen=True)
class Recipe:
    write: Callable[[Path], Cases]
    needs_exporter: bool
    float_twin: str | None = None
    """The model that this one was quantised from."""


def downloaded(write: Callable[..., Cases], *arguments: object, float_twin: str | None = None) -> Recipe:
    return Recipe(partial(write, *arguments), False, float_twin)


def exported(
    write: Callable[..., Cases], *arguments: object, float_twin: str | None = None, **options: object
) -> Recipe:
    return Recipe(partial(write, *arguments, **options), True, float_twin)


GROUPS: dict[str, dict[str, Recipe]] = {
    "vision": {
        "yolo11n": exported(exports.yolo, "yolo11n", 640),
        "yolo11s-cls": exported(exports.yolo, "yolo11s-cls", 224),
        "ocr-det": downloaded(downloads.ocr, ONNXOCR, "ppocrv5/det/det.onnx", 640, 640),
        "ocr-rec": downloaded(downloads.ocr, ONNXOCR, "ppocrv5/rec/rec.onnx", 320, 48),
        "resnet50": exported(exports.classifier, "resnet50.a1_in1k", pretrained=True),
        "mobilenetv3": exported(exports.classifier, "mobilenetv3_large_100"),
    },
    # Other families, sizes and exporters: they show whether speed on the first group comes from general means.
    "carry-over": {
        "yolo11n-seg": exported(exports.yolo, "yolo11n-seg", 640),
        "yolo11n-pose": exported(exports.yolo, "yolo11n-pose", 480),
        "efficientnet-b0": exported(exports.classifier, "efficientnet_b0"),
        # The default layer scale of 1e-6 would hide any error inside the blocks.
        "convnext-atto": exported(exports.classifier, "convnext_atto", ls_init_value=0.5),
        "convnext-tiny": exported(exports.classifier, "convnext_tiny", torchscript=True, ls_init_value=0.5),
        "mobilenetv2": exported(exports.classifier, "mobilenetv2_100", torchscript=True),
        "resnet18": exported(exports.classifier, "resnet18.a1_in1k", pretrained=True, size=288),
        "ocr4-det": downloaded(downloads.ocr, RAPIDOCR, "ch_PP-OCRv4_det_infer.onnx", 736, 480),
        "ocr4-rec": downloaded(downloads.ocr, RAPIDOCR, "ch_PP-OCRv4_rec_infer.onnx", 480, 48),
        "ocr-cls": downloaded(downloads.ocr, ONNXOCR, "ppocrv5/cls/cls.onnx", 192, 48),
        "ocr6-det": downloaded(downloads.ocr, ONNXOCR, "ppocrv6/small/det/det.onnx", 640, 640),
        "ocr6-rec": downloaded(downloads.ocr, ONNXOCR, "ppocrv6/small/rec/rec.onnx", 320, 48),
    },
    "general": {
        "yolo11n-dynamic": exported(exports.yolo, "yolo11n", 640, dynamic=True),
        "yolo11n-nms": exported(exports.yolo, "yolo11n", 640, nms=True),
        "minilm": downloaded(downloads.minilm, "onnx/model.onnx"),
        "dinov2": exported(exports.dinov2),
        "whisper-encoder": exported(exports.whisper_encoder),
        "silero-vad": downloaded(downloads.silero),
        "piper": downloaded(downloads.piper),
        "kokoro": downloaded(downloads.kokoro),
        "slanet-plus": downloaded(downloads.table_structure),
    },
    "wide": {
        "r3d": exported(wide.video, "r3d_18"),
        "deeplab": exported(wide.segmenter, "deeplabv3_mobilenet_v3_large"),
        "lraspp": exported(wide.segmenter, "lraspp_mobilenet_v3_large", torchscript=True),
        "unet": exported(wide.unet),
        "fasterrcnn": exported(wide.detector, "fasterrcnn_mobilenet_v3_large_320_fpn"),
        "bilstm": exported(wide.tagger),
        "deberta": exported(
            wide.text_encoder,
            "deberta-v2",
            [384, 200],
            torchscript=True,
            relative_attention=True,
            position_buckets=256,
            pos_att_type=["p2c", "c2p"],
            share_att_key=True,
        ),
        "reranker": exported(wide.reranker),
        # Two layers of three see a window of 128 tokens.
        "modernbert": exported(wide.text_encoder, "modernbert", [2048]),
        "qwen3": exported(wide.text_encoder, "qwen3", [1024], num_key_value_heads=2, head_dim=64, use_cache=False),
        "dlrm": exported(bags.dlrm),
        "fasttext": exported(bags.fasttext),
    },
    "decoder": {
        "smollm2": exported(exports.smollm2, "fp32"),
        "distilgpt2": exported(exports.distilgpt2),
        "whisper-decoder": exported(exports.whisper_decoder),
    },
    "language-carry-over": {
        "minilm-optimised": exported(lambda path: exports.optimised_bert(model_path("minilm"), path)),
        "magika": downloaded(downloads.magika),
    },
    "quantised": {
        "resnet50-int8": exported(
            lambda path: exports.quantised_classifier(model_path("resnet50"), path), float_twin="resnet50"
        ),
        "yolo11n-int8": exported(
            lambda path: exports.quantised_yolo(model_path("yolo11n"), path), float_twin="yolo11n"
        ),
        "minilm-int8": downloaded(downloads.minilm, "onnx/model_quantized.onnx", float_twin="minilm"),
        "smollm2-int4": exported(exports.smollm2, "int4", float_twin="smollm2"),
    },
    "tiny": {
        f"tiny-{family}-{precision}": exported(tiny.build, *design, precision)
        for family, design in tiny.FAMILIES.items()
        for precision in ("fp32", "int4")
    },
}
RECIPES = {name: recipe for group in GROUPS.values() for name, recipe in group.items()}
GROUPS["language"] = {
    name: RECIPES[name] for name in ("minilm", "dinov2", "whisper-encoder", "smollm2", "piper", "silero-vad")
}


def select(names: Iterable[str]) -> list[str]:
    """The models that `names` mean, each of which is a model's or a group's."""
    models = [model for name in names for model in GROUPS.get(name, [name])]
    if unknown := [model for model in models if model not in RECIPES]:
        choices = "\n".join(f"  {group}: {' '.join(members)}" for group, members in GROUPS.items())
        sys.exit(f"There is no model named {', '.join(unknown)}. Name models or groups from these:\n{choices}")
    return list(dict.fromkeys(models))


def is_made(name: str) -> bool:
    return any((FOLDER / name).glob("*.npz"))


def model_path(name: str) -> Path:
    """The model's file, which is downloaded or exported on first use."""
    if not is_made(name):
        print(f"making {FOLDER / name}", file=sys.stderr)
        FOLDER.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
            unfinished = Path(scratch, name)
            unfinished.mkdir()
            for case, feeds in RECIPES[name].write(unfinished / "model.onnx").items():
                np.savez(unfinished / f"{case}.npz", allow_pickle=False, **feeds)
            unfinished.rename(FOLDER / name)
    return FOLDER / name / "model.onnx"


def case_paths(name: str) -> list[Path]:
    return sorted(model_path(name).parent.glob("*.npz"))


def cases(name: str) -> Cases:
    return {path.stem: dict(np.load(path)) for path in case_paths(name)}
