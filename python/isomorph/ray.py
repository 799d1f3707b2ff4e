"""Runs a model over a Ray dataset. It needs the extra `isomorph[ray]`. See docs/serving.md."""

from collections.abc import Mapping
from typing import Any

from isomorph._error import Error, error
from isomorph._model import Model, compile
from isomorph._options import Source, require

__all__ = ["predictor"]


class MissingExtraError(Error, ImportError):
    """Ray is not installed."""


try:
    import ray
except ModuleNotFoundError as problem:
    remedy = 'run `pip install "isomorph[ray]"`'
    raise error("unsupported", "isomorph.ray needs Ray", remedy, MissingExtraError) from problem


def predictor(source: "Model | Source", **options: Any) -> type:
    """A class for `Dataset.map_batches`. The model is compiled once, here, and each worker loads it once.

    The columns that bear the names of inputs are fed to the model, and its outputs take their place. Other columns
    pass through. Unless `threads` is given, a worker uses as many threads as Ray gives it CPUs.

    Args:
        source: A compiled model, or what `isomorph.compile` takes.
        options: Those of `isomorph.compile`. If the nodes' CPUs differ, give a `target` that covers them all.
    """
    require(not (options and isinstance(source, Model)), "the options", options, "a compiled model takes none")
    stored = ray.put(source if isinstance(source, Model) else compile(source, **options))

    class Predictor:
        def __init__(self) -> None:
            self.model: Model = ray.get(stored)
            self._inputs = {value.name for value in self.model.inputs}

        def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
            outputs = self.model.run({name: column for name, column in batch.items() if name in self._inputs})
            return {name: column for name, column in batch.items() if name not in self._inputs} | outputs

    return Predictor
