"""One operator at one setting, on both engines."""

import ctypes
import math
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import isomorph
from bench import accuracy
from bench.engines import Array, onnxruntime_session
from bench.layers import MAKERS, Operator
from bench.layers.draw import Draw
from bench.layers.graphs import Graph, is_image
from bench.measure import megabytes

SETTINGS = ("small", "large", "network")


@dataclass
class Case:
    model: bytes
    feeds: dict[str, Any]
    tolerance: float
    description: str


def make_case(operator: Operator, setting: str, seed: int, is_symbolic: bool = False) -> Case | None:
    """None in a network, unless the operator takes an image."""
    draw = Draw([seed, SETTINGS.index(setting), zlib.crc32(" ".join(operator).encode())], setting)
    node = MAKERS[operator](draw)
    graph = Graph(*operator, node)
    if setting == "network":
        if not is_image(graph.feeds.get("x0")):
            return None
        result = onnxruntime_session(graph.model(), 1).run(None, graph.feeds)[0]
        graph.convolve_input(draw)
        if is_image(result):
            graph.convolve_result(draw, result)
    words = [*map(_brief, node.inputs), *(f"{key}={_brief(x)}" for key, x in node.attributes.items())]
    return Case(graph.model(is_symbolic), graph.feeds, node.tolerance, " ".join(words))


def _brief(value: Any) -> str:
    if isinstance(value, np.ndarray) and (value.size > 8 or value.dtype.kind != "i"):
        return f"{value.dtype}{list(value.shape)}".replace(" ", "").removeprefix("float32")
    text = str(value.tolist() if isinstance(value, np.ndarray) else value).replace(" ", "")
    return text if len(text) < 28 else "..."


def _tensors(value: Any) -> Iterator[Array]:
    """Those of a result, which may be a sequence or a map."""
    if isinstance(value, list):
        for item in value:
            yield from _tensors(item)
    else:
        yield np.array(list(value.values()), np.float32) if isinstance(value, dict) else value


def error_of(results: list[Any], expected: list[Any]) -> float:
    ours, theirs = list(_tensors(results)), list(_tensors(expected))
    if [(x.dtype, x.shape) for x in ours] != [(x.dtype, x.shape) for x in theirs]:
        return math.nan
    # Infinities become the largest numbers, which can be subtracted.
    ours, theirs = ([np.nan_to_num(x, nan=math.nan) for x in side] for side in (ours, theirs))
    return accuracy.error(ours, theirs) if ours else 0


def _first_call(call: Callable[[], list[Any]]) -> tuple[list[Any], float]:
    """Its results, and the megabytes by which it raises the process's resident size."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = megabytes("VmRSS")
    return call(), megabytes("VmHWM") - before


def _least_seconds(calls: list[Callable[[], Any]], budget: float) -> list[float]:
    """Of CPU time. The calls take turns, each long enough for the clock and with its data in the cache."""
    least, repeats = [math.inf] * len(calls), [1] * len(calls)
    end, turns = time.process_time() + budget, 0
    while (turns := turns + 1) <= 3 or time.process_time() < end:
        for i, call in enumerate(calls):
            start = time.process_time()
            for _ in range(repeats[i]):
                call()
            least[i] = min(least[i], (time.process_time() - start) / repeats[i])
            repeats[i] = math.ceil(budget / 20 / max(least[i], 1e-6))
    return least


@dataclass
class Outcome:
    """The lists have our figure, and then ONNX Runtime's."""

    seconds: list[float]
    megabytes: list[float]
    error: float
    is_right: bool

    @property
    def speed(self) -> float:
        return self.seconds[1] / self.seconds[0]

    @property
    def memory(self) -> float:
        """Ours over the peer's. Below some megabytes, the pages of code and of the heap would decide it."""
        return self.megabytes[0] / max(self.megabytes[1], 2)


def run_case(case: Case, seconds: float) -> Outcome:
    compiled, session = isomorph.compile(case.model, threads=1, cache=False), onnxruntime_session(case.model, 1)
    compiled.trim()
    results, our_memory = _first_call(lambda: list(compiled.run(case.feeds).values()))
    expected, their_memory = _first_call(lambda: session.run(None, case.feeds))
    error = error_of(results, expected)
    del results, expected
    times = _least_seconds([lambda: compiled.run(case.feeds), lambda: session.run(None, case.feeds)], seconds)
    return Outcome(times, [our_memory, their_memory], error, error <= case.tolerance)
