"""Quantised models and bf16: each engine's latency beside its drift from the float model."""

import statistics
from collections.abc import Iterator
from functools import partial

from bench import accuracy, models
from bench.engines import ENGINES, ONNX_RUNTIME, OPENVINO, OURS, Feeds, Run, open_isomorph, open_openvino
from bench.measure import race
from bench.report import Table
from bench.speed import Result, open_engines


def open_in_bf16(name: str, feeds: Feeds, threads: int) -> dict[str, Run]:
    path = models.model_path(name)
    return {OURS: open_isomorph(path, feeds, threads, "bf16"), OPENVINO: open_openvino(path, feeds, threads, "bf16")}


def race_model(name: str, threads: int, rounds: int) -> Iterator[tuple[Result, float]]:
    """Each result, with our time for the float model. One that is not quantised runs in bf16."""
    twin = models.RECIPES[name].float_twin
    original = models.model_path(twin or name)
    for case, feeds in models.cases(name).items():
        expected = accuracy.reference(original)(feeds)
        runs = (open_engines if twin else open_in_bf16)(name, feeds, threads)
        drifts = {engine: accuracy.drift(run(feeds), expected) for engine, run in runs.items()}
        calls = [partial(run, feeds) for run in (*runs.values(), open_isomorph(original, feeds, threads))]
        *seconds, in_f32 = race(calls, rounds)
        is_right = accuracy.is_like_peer(drifts[OURS], drifts[ONNX_RUNTIME if twin else OPENVINO])
        label = name if case == "default" else f"{name} {case}"
        yield Result(label, threads, dict(zip(runs, seconds, strict=True)), drifts, is_right), in_f32


def cell(result: Result, engine: str) -> str:
    if engine not in result.seconds:
        return "-"
    verdict = " WRONG" if engine == OURS and not result.is_right else ""
    return f"{result.seconds[engine] * 1e3:.2f} ({result.errors[engine]:.4f}){verdict}"


def drift_table(names: list[str], thread_counts: list[int], rounds: int) -> tuple[Table, list[Result]]:
    table = Table("Model", "Threads", *(f"{engine} ms (drift)" for engine in ENGINES), "Speed", "Our f32 ms")
    results: list[Result] = []
    for threads in thread_counts:
        speeds = []
        for result, in_f32 in (row for name in names for row in race_model(name, threads, rounds)):
            cells = [cell(result, engine) for engine in ENGINES]
            table.add(result.case, str(threads), *cells, f"{result.speed:.2f}", f"{in_f32 * 1e3:.2f}")
            results.append(result)
            speeds.append(result.speed)
        table.add("**Geometric mean**", str(threads), "", "", "", f"{statistics.geometric_mean(speeds):.2f}", "")
    return table, results
