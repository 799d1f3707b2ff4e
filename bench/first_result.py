"""Run in a new process: prints the seconds from before an engine's import to its first result, and peak megabytes."""

import sys
import time
from pathlib import Path

import numpy as np

from bench.engines import ENGINES
from bench.measure import megabytes


def main(engine: str, model: str, case: str, threads: str) -> None:
    feeds = dict(np.load(case))
    start = time.perf_counter()
    ENGINES[engine](Path(model), feeds, int(threads))(feeds)
    print(time.perf_counter() - start, megabytes("VmHWM"))


main(*sys.argv[1:])
