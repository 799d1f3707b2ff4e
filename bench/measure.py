"""Time and memory."""

import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

TURN_SECONDS = 0.15


def seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def race(calls: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """The median seconds of each call. They take turns, so that a slow spell of the machine touches all alike."""
    samples: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for call, times in zip(calls, samples, strict=True):
            end = time.perf_counter() + TURN_SECONDS
            times.append(seconds_of(call))
            while time.perf_counter() < end:
                times.append(seconds_of(call))
    return [statistics.median(times) for times in samples]


def proc_field(file: str, name: str) -> str:
    lines = Path("/proc", file).read_text().splitlines()
    return next(line.partition(":")[2].strip() for line in lines if line.startswith(name))


def megabytes(field: str) -> float:
    """This process's resident size now ("VmRSS") or at its peak ("VmHWM")."""
    return int(proc_field("self/status", field).removesuffix("kB")) / 1024
