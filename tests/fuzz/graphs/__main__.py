"""Compares the interpreter, the compiler and ONNX Runtime on seeded random graphs."""

import argparse
import gc
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain, groupby
from pathlib import Path

import isomorph

from .campaign import Tally, record
from .generate import generate
from .trial import BATCH, Trial, try_all


def attempt(arguments, seeds):
    reports = dict(zip(seeds, try_all(list(map(Trial, seeds))), strict=True))
    for seed, report in reports.items():
        if report.complaint and not arguments.first_failure:
            print(record(seed, report, arguments.failures), flush=True)
    return list(reports.items())


def main():
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("--graphs", type=int, default=1000, help="how many (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="that of the first graph (default: %(default)s)")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="default: one for each core")
    parser.add_argument("--failures", type=Path, default=Path("build/fuzz/graphs"), help="default: %(default)s")
    parser.add_argument("--first-failure", action="store_true", help="stop there, and only name its seed")
    arguments = parser.parse_args()

    tally = Tally()
    with tempfile.TemporaryDirectory() as cache, ProcessPoolExecutor(arguments.jobs) as pool:
        os.environ.setdefault("ISOMORPH_CACHE_DIR", cache)
        os.environ.setdefault("ISOMORPH_CACHE_MB", "1000")  # Few kernels come again, and a large cache is slow to trim.
        isomorph.compile(generate(0).model())  # Loads LLVM, once for all the forks.
        gc.freeze()  # So that a fork copies few pages.
        seeds = range(arguments.seed, arguments.seed + arguments.graphs)
        batches = [list(batch) for _, batch in groupby(seeds, lambda seed: seed // BATCH)]
        for seed, report in chain.from_iterable(pool.map(partial(attempt, arguments), batches)):
            tally.add(seed, report)
            if tally.graphs % 500 == 0:
                print(f"{tally.graphs} graphs, {len(tally.failures)} failed", file=sys.stderr, flush=True)
            if tally.failures and arguments.first_failure:
                pool.shutdown(cancel_futures=True)
                break
    print(tally)
    return bool(tally.failures)


sys.exit(main())
