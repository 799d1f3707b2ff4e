"""Runs cases on each engine, in another process so that a crash or a hang is a finding like any other."""

import multiprocessing
import os
import signal
from collections import Counter
from dataclasses import dataclass, field

import isomorph
from isomorph.testing import compile_count, compile_logged, interpret

from . import peer, rounding
from .case import Case
from .generate import generate_with_values
from .liberties import Mode
from .stretches import is_right_between_roundings

GENERATOR, INTERPRETER, PEER = "generator", "interpreter", "ONNX Runtime"
OPTIMISED, PLAIN, EXACT = "opt_level 3", "opt_level 0", "exact"
# What each changes in a case's own options.
OPTIONS = {OPTIMISED: {}, PLAIN: {"opt_level": 0, "precision": "f32"}, EXACT: {"exact": True, "precision": "f32"}}
NOT_EXACT = {
    *("winograd", "absorb-scale", "absorb-shift", "absorb-input-affine", "join-pointwise", "pool-before-pointwise"),
    *("convolve-before-repeat", "merge-projections", "raise-attention", "shorten-epilogue", "requantize"),
}
MOST_CPU_SECONDS = 60
# So many seeds in a row share a process, as a new one starts slowly.
BATCH = 25


@dataclass(frozen=True)
class Trial:
    """The seed's own case and engines, unless others are given."""

    seed: int
    case: Case | None = None
    engines: tuple = ()

    def case_and_truths(self):
        if self.case is None:
            return generate_with_values(self.seed)
        return self.case, list(map(self.case.stepwise, self.case.feeds))


@dataclass
class Report:
    engine: str = GENERATOR  # The last one to start.
    complaint: str | None = None
    rewrites: Counter = field(default_factory=Counter)
    verdicts: Counter = field(default_factory=Counter)  # ONNX Runtime's, one for each call.


def guard_of(seed):
    """Guard pages show a stray access, but take the place of the memory planner, so half of the batches have none."""
    return ("", "end", "", "start")[seed // BATCH % 4]


def engines_of(seed):
    """Time is best spent on the default build, so the engines that do less get a share of the graphs."""
    others = ([PLAIN], [INTERPRETER], [], [], [EXACT], [INTERPRETER], [], [])
    return [*others[seed % len(others)], OPTIMISED, PEER]


def check_interpreter(case, truths):
    source = case.model()
    for call, (feeds, truth) in enumerate(zip(case.feeds, truths, strict=True)):
        actual = interpret(source, feeds)
        complaint = rounding.complaint(case, actual, truth, Mode())
        if complaint and not is_right_between_roundings(case, None, feeds, actual):
            return f"call {call}: {complaint}"
    return None


def has_compiled_for_sizes(model):
    """No input is structure, so a second compile can only be of the general variant, which saving needs anyway."""
    if compile_count(model) > 1:
        model.to_bytes()  # Refuses a model that is specialised on an input.
    return compile_count(model) > 2


def check_compiler(case, options, truths, report):
    model, firings = compile_logged(case.model(), **options)
    for call, (feeds, truth) in enumerate(zip(case.feeds, truths, strict=True)):
        given = {name: array.copy() for name, array in feeds.items()}
        actual = model.run(given)
        complaint = rounding.complaint(case, actual, truth, Mode.of(options))
        if complaint and is_right_between_roundings(case, options, feeds, actual):
            complaint = None
        if any(given[name].tobytes() != array.tobytes() for name, array in feeds.items()):
            complaint = "an input was overwritten"
        if complaint:
            return f"call {call}: {complaint}"
    if has_compiled_for_sizes(model):
        return f"compiled {compile_count(model)} times"
    fired = {name for name, _ in firings()}
    report.rewrites.update(fired)
    return f"fired: {sorted(fired & NOT_EXACT)}" if options.get("exact") and fired & NOT_EXACT else None


def check_peer(case, truths, report):
    run = peer.onnxruntime_runner(case.model())
    for call, (feeds, truth) in enumerate(zip(case.feeds, truths, strict=True)):
        verdict, complaint = peer.consult(case, run(feeds), truth)
        if complaint:
            return f"call {call}: {complaint}"
        report.verdicts[verdict] += 1
    return None


def check(case, engine, truths, report):
    if engine in OPTIONS:
        return check_compiler(case, case.options | OPTIONS[engine], truths, report)
    return check_peer(case, truths, report) if engine == PEER else check_interpreter(case, truths)


def examine(trials, send):
    """Sends each report whenever an engine starts, and last with its verdict."""
    os.environ["ISOMORPH_GUARD"] = guard_of(trials[0].seed)
    for trial in trials:
        signal.setitimer(signal.ITIMER_PROF, MOST_CPU_SECONDS)
        report = Report()
        try:
            case, truths = trial.case_and_truths()
            for report.engine in trial.engines or engines_of(trial.seed):
                send((report, False))
                report.complaint = check(case, report.engine, truths, report)
                if report.complaint:
                    break
        except isomorph.Error as error:
            report.complaint = f"error: {error}"
        send((report, True))


def reports_until_death(trials):
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=examine, args=(trials, sender.send))
    child.start()
    sender.close()
    reports = [Report()]
    try:
        while True:
            reports[-1], is_final = receiver.recv()
            reports += [Report()] * is_final
    except EOFError:
        child.join()
    if child.exitcode < 0 and reports[-1].engine == PEER:
        reports[-1].verdicts["crashes"] += 1
    elif child.exitcode:
        cause = signal.strsignal(-child.exitcode) if child.exitcode < 0 else "see the traceback"
        reports[-1].complaint = f"died: {cause}"
    return reports[: len(trials)]


def try_all(trials):
    """A report for each of the trials, whose seeds are of one batch."""
    reports = []
    while len(reports) < len(trials):
        reports += reports_until_death(trials[len(reports) :])
    return reports


def try_case(seed, case=None, engines=()):
    return try_all([Trial(seed, case, engines)])[0]
