"""Runs one case on each engine, in a process of its own so that a crash or a hang is a finding like any other."""

import multiprocessing
import os
import resource
import signal
from collections import Counter
from dataclasses import dataclass, field

import isomorph
from isomorph.testing import compile_logged, interpret

from . import peer, rounding
from .codes import is_right_between_roundings
from .generate import generate_with_values

GENERATOR, INTERPRETER, PLAIN, OPTIMISED, PEER = (
    "generator",
    "interpreter",
    "opt_level 0",
    "opt_level 3",
    "ONNX Runtime",
)
ENGINES = (INTERPRETER, OPTIMISED, PLAIN, PEER)
MOST_CPU_SECONDS = 60


@dataclass
class Report:
    engine: str = GENERATOR  # The last one to start.
    complaint: str | None = None
    rewrites: Counter = field(default_factory=Counter)
    verdicts: Counter = field(default_factory=Counter)  # ONNX Runtime's, one for each call.


def guard_of(seed):
    """Guard pages show a stray access, but take the place of the memory planner, so half of the graphs have none."""
    return ("", "end", "", "start")[seed % 4]


def check_engine(case, engine, truths, report):
    source = case.model()
    if engine == INTERPRETER:
        run, firings = (lambda feeds: interpret(source, feeds)), list
    else:
        options = case.options if engine == OPTIMISED else case.options | {"opt_level": 0, "precision": "f32"}
        model, firings = compile_logged(source, **options)
        run = model.run
    narrows_factors = engine == OPTIMISED and case.options["precision"] == "bf16"
    for call, (feeds, truth) in enumerate(zip(case.feeds, truths, strict=True)):
        given = {name: array.copy() for name, array in feeds.items()}
        actual = run(given)
        complaint = rounding.complaint(case, feeds, actual, truth, narrows_factors)
        if complaint and engine == OPTIMISED and is_right_between_roundings(case, feeds, actual):
            complaint = None
        if any(given[name].tobytes() != array.tobytes() for name, array in feeds.items()):
            complaint = "an input was overwritten"
        if complaint:
            return f"call {call}: {complaint}"
    report.rewrites.update(name for name, _ in firings())
    return None


def check_peer(case, truths, report):
    for call, (feeds, truth) in enumerate(zip(case.feeds, truths, strict=True)):
        verdict, complaint = peer.consult(case, feeds, truth)
        if complaint:
            return f"call {call}: {complaint}"
        report.verdicts[verdict] += 1
    return None


def examine(seed, case, engines, send):
    os.environ["ISOMORPH_GUARD"] = guard_of(seed)
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_CPU_SECONDS, MOST_CPU_SECONDS + 1))
    report = Report()
    try:
        case, truths = (case, list(map(case.stepwise, case.feeds))) if case else generate_with_values(seed)
        for report.engine in engines:
            send(report)
            is_peer = report.engine == PEER
            report.complaint = (
                check_peer(case, truths, report) if is_peer else check_engine(case, report.engine, truths, report)
            )
            if report.complaint:
                break
    except isomorph.Error as error:
        report.complaint = f"error: {error}"
    send(report)


def try_case(seed, case=None, engines=ENGINES):
    """Tries the seed's own case, unless given another."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=examine, args=(seed, case, engines, sender.send))
    child.start()
    sender.close()
    report = Report()
    try:
        while True:
            report = receiver.recv()
    except EOFError:
        child.join()
    if child.exitcode < 0 and report.engine == PEER:
        report.verdicts["crashes"] += 1
    elif child.exitcode:
        report.complaint = f"died: {signal.strsignal(-child.exitcode) if child.exitcode < 0 else 'see the traceback'}"
    return report
