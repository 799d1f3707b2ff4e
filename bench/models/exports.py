"""Models that are exported here, in the environment of requirements/exporter.txt.

Each recipe writes one to `path` and returns its cases.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bench.engines import Array, Feeds
from bench.models.samples import Cases, imagenet_photos, photos, tokens

Axes = dict[str, dict[int, str]]
"""For each input, the names of the axes that vary."""


def calibrate(network: Any, images: Array) -> None:
    """Gives an untrained network batch statistics, so that its activations neither vanish nor explode."""
    import torch

    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d | torch.nn.BatchNorm3d):
            layer.momentum = 1.0
            torch.nn.init.uniform_(layer.weight, 0.3, 0.7)
            torch.nn.init.normal_(layer.bias, 0.5, 0.3)
        elif isinstance(layer, torch.nn.Conv2d) and layer.bias is not None:
            torch.nn.init.zeros_(layer.bias)  # A detector's class scores would start near zero, hiding errors.
    with torch.no_grad():
        network.train()(torch.from_numpy(images))
    network.eval()


def export(network: Any, feeds: Feeds, path: Path, **options: Any) -> Cases:
    import torch

    arguments = tuple(torch.from_numpy(value) for value in feeds.values())
    torch.onnx.export(
        network.eval(), arguments, path, input_names=list(feeds), external_data=False, verbose=False, **options
    )
    return {"default": feeds}


def as_module(layers: Any, forward: Callable[..., Any]) -> Any:
    """`forward` takes the layers, and then the inputs."""
    import torch

    network = type("Network", (torch.nn.Module,), {"forward": lambda self, *inputs: forward(self.layers, *inputs)})()
    network.layers = layers
    return network


def export_varying(network: Any, example: Feeds, axes: Axes, path: Path, *, torchscript: bool = False) -> None:
    """Without `torchscript`, the network must come from `as_module`."""
    import torch

    shapes = tuple(dict.fromkeys(axes[name], torch.export.Dim.DYNAMIC) for name in example)
    options = {"dynamic_axes": axes, "opset_version": 17} if torchscript else {"dynamic_shapes": (shapes,)}
    with torch.no_grad():
        export(network, example, path, dynamo=not torchscript, **options)


def yolo(architecture: str, size: int, path: Path, **options: Any) -> Cases:
    import torch
    from ultralytics import YOLO

    torch.manual_seed(0)
    model, images = YOLO(f"{architecture}.yaml"), photos(size)
    calibrate(model.model, images)
    model.model.yaml["yaml_file"] = str(path.with_suffix(".yaml"))  # The exporter writes beside this file.
    shutil.move(model.export(format="onnx", imgsz=size, verbose=False, **options), path)
    return {"default": {"images": images[:1]}}


def classifier(
    name: str, path: Path, *, pretrained: bool = False, size: int = 224, torchscript: bool = False, **settings: Any
) -> Cases:
    import timm
    import torch

    torch.manual_seed(0)
    network, images = timm.create_model(name, pretrained=pretrained, **settings), imagenet_photos(size)
    if not pretrained:
        calibrate(network, images)
    options = {"dynamo": False, "opset_version": 13} if torchscript else {}
    return export(network, {"x": images[:1]}, path, **options)


def dinov2(path: Path) -> Cases:
    from transformers import AutoModel

    return export(AutoModel.from_pretrained("facebook/dinov2-small"), {"pixel_values": imagenet_photos()[:1]}, path)


def whisper_encoder(path: Path) -> Cases:
    from transformers import AutoFeatureExtractor, AutoModel

    repository, rate = "openai/whisper-tiny", 16000
    seconds = np.arange(30 * rate) / rate
    chirps = np.sin(900 * seconds * (1 + seconds % 1))
    features = AutoFeatureExtractor.from_pretrained(repository)(chirps, sampling_rate=rate).input_features
    feeds = {"input_features": np.asarray(features, np.float32)}
    return export(AutoModel.from_pretrained(repository).encoder, feeds, path)


def empty_past(session: Any) -> Feeds:
    caches = [value for value in session.get_inputs() if value.name.startswith("past")]
    return {cache.name: np.zeros((1, cache.shape[1], 0, 64), np.float32) for cache in caches}


def decoder_cases(session: Any, ids: Array, **others: Array) -> Cases:
    """All of `ids` but the last as a prompt, and then the last. `others` are inputs with an entry for each token."""
    past, inputs = empty_past(session), {"input_ids": ids, **others}
    prompt = {name: value[:, :-1] for name, value in inputs.items()} | {"attention_mask": np.ones_like(ids[:, :-1])}
    step = {name: value[:, -1:] for name, value in inputs.items()} | {"attention_mask": np.ones_like(ids)}
    present = session.run([name.replace("past_key_values", "present") for name in past], prompt | past)
    return {f"prompt-{ids.size - 1}": prompt | past, "next-token": step | dict(zip(past, present, strict=True))}


def smollm2(precision: str, path: Path) -> Cases:
    import onnxruntime

    repository = "HuggingFaceTB/SmolLM2-135M-Instruct"
    with tempfile.TemporaryDirectory() as scratch:
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-e", "cpu", "-c", scratch]
        options = ["-m", repository, "-p", precision, "-o", str(path.parent), "--extra_options", "hf_token=false"]
        subprocess.run([*builder, *options], check=True, capture_output=True)
    return decoder_cases(onnxruntime.InferenceSession(path), tokens(repository, 129))


def by_optimum(repository: str, task: str, file: str, path: Path) -> None:
    requirements = Path(__file__).parents[2] / "requirements" / "optimum.txt"
    with tempfile.TemporaryDirectory() as packages, tempfile.TemporaryDirectory() as folder:
        install = ["install", "--quiet", "--no-deps", "--target", packages, "-r", str(requirements)]
        subprocess.run([sys.executable, "-m", "pip", *install], check=True, stdout=sys.stderr)
        command = [sys.executable, "-m", "optimum.exporters.onnx", "--model", repository, "--task", task, folder]
        subprocess.run(command, check=True, stdout=sys.stderr, env={**os.environ, "PYTHONPATH": packages})
        shutil.move(Path(folder, file), path)


def distilgpt2(path: Path) -> Cases:
    import onnxruntime

    repository = "distilbert/distilgpt2"
    by_optimum(repository, "text-generation-with-past", "model.onnx", path)
    session, ids = onnxruntime.InferenceSession(path), tokens(repository, 129)
    return decoder_cases(session, ids, position_ids=np.arange(129)[None])


def whisper_decoder(path: Path) -> Cases:
    """Both the first step and the later ones, under an If on `use_cache_branch`."""
    import onnxruntime

    by_optimum("openai/whisper-tiny", "automatic-speech-recognition-with-past", "decoder_model_merged.onnx", path)
    transcribe_english = np.array([[50258, 50259, 50359, 50363]])
    sound = np.random.default_rng(0).normal(size=(1, 1500, 384)).astype(np.float32)
    feeds = {"input_ids": transcribe_english, "encoder_hidden_states": sound, "use_cache_branch": np.array([False])}
    return {"first-step": feeds | empty_past(onnxruntime.InferenceSession(path))}


def optimised_bert(source: Path, path: Path) -> Cases:
    """As ONNX Runtime's transformer optimiser rewrites it, with operators of the domain com.microsoft."""
    from onnxruntime.transformers import optimizer

    optimizer.optimize_model(str(source), "bert", opt_level=0).save_model_to_file(str(path))
    ids = tokens("Xenova/all-MiniLM-L6-v2", 48).repeat(4, axis=0)
    mask = (np.arange(48) < np.array([[48], [31], [17], [5]])).astype(np.int64)
    return {"padded-batch": {"input_ids": ids * mask, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}}


def quantise(source: Path, path: Path, name: str, images: Array, **options: Any) -> Cases:
    """Static int8 in QDQ form, as ONNX Runtime's own quantiser writes it."""
    from onnxruntime import quantization

    batches = iter({name: image[None]} for image in images)
    reader = type("Reader", (quantization.CalibrationDataReader,), {"get_next": lambda _: next(batches, None)})()
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(source, path, reader, per_channel=True, activation_type=unsigned, **options)
    return {"default": {name: images[:1]}}


def quantised_classifier(source: Path, path: Path) -> Cases:
    return quantise(source, path, "x", imagenet_photos())


def quantised_yolo(source: Path, path: Path) -> Cases:
    """The box decoder stays float: one scale cannot serve both coordinates and scores."""
    import onnx

    names = [node.name for node in onnx.load(source).graph.node]
    head = names[-1].rpartition("/")[0]
    decoder = [name for name in names if name.startswith(f"{head}/") and not name.startswith(f"{head}/cv")]
    return quantise(source, path, "images", photos(640), nodes_to_exclude=decoder)
