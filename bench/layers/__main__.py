"""Races each imported operator against ONNX Runtime, on one thread. Fails if one of our results is wrong."""

import argparse
import itertools
import statistics
import sys

from bench.layers import UNRACED, imported_operators
from bench.layers.cases import SETTINGS, Outcome, make_case, run_case
from bench.report import Table, setting

LEAST_SPEED = 0.9
MOST_MEMORY = 2


def parse_arguments(names: set[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench layers", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="OPERATOR", help="race these alone")
    parser.add_argument("--seed", action="append", type=int, help="decides shapes and attributes; may be repeated")
    parser.add_argument("--only", action="append", choices=SETTINGS, help="this setting alone; may be repeated")
    parser.add_argument("--symbolic", action="store_true", help="compile for inputs of any size")
    parser.add_argument("--seconds", type=float, default=0.03, help="of CPU time for each race")
    arguments = parser.parse_args()
    if unknown := sorted(set(arguments.names) - names):
        parser.error(f"no operator is named {', '.join(unknown)}; `isomorph inspect --operators` lists them")
    return arguments


def print_summary(outcomes: dict[str, Outcome]) -> None:
    speeds = {case: outcome.speed for case, outcome in outcomes.items()}
    print(f"\n{len(speeds)} cases, with a geometric mean of {statistics.geometric_mean(speeds.values()):.2f}")
    slow = sorted((speed, case) for case, speed in speeds.items() if speed < LEAST_SPEED)
    large = [(outcome.memory, case) for case, outcome in outcomes.items() if outcome.memory > MOST_MEMORY]
    wrong = [(outcome.error, case) for case, outcome in outcomes.items() if not outcome.is_right]
    for title, cases in (f"Speed under {LEAST_SPEED}", slow), (f"Memory over {MOST_MEMORY}", large), ("Wrong", wrong):
        print(f"{title}: {len(cases)}", *(f"  {figure:.2g}  {case}" for figure, case in cases), sep="\n")


def main() -> int:
    operators = imported_operators()
    arguments = parse_arguments({name for _, name in operators})
    operators = [operator for operator in operators if not arguments.names or operator[1] in arguments.names]
    print(setting(), *(f"Not {each[1]}: {UNRACED[each]}." for each in operators if each in UNRACED), sep="\n")
    table = Table("Operator", "Setting", "isomorph µs", "ONNX Runtime µs", "Speed", "Memory", "Error", "Node")
    outcomes = {}
    for operator, seed, where in itertools.product(operators, arguments.seed or [0], arguments.only or SETTINGS):
        if operator in UNRACED or not (case := make_case(operator, where, seed, arguments.symbolic)):
            continue
        name = ".".join(operator).removeprefix("ai.onnx.").removeprefix("com.")
        outcome = outcomes[f"{name}, {where}, seed {seed}: {case.description}"] = run_case(case, arguments.seconds)
        figures = *(f"{each * 1e6:.1f}" for each in outcome.seconds), f"{outcome.speed:.2f}", f"{outcome.memory:.1f}"
        table.add(name, where, *figures, f"{outcome.error:.0e}", case.description)
    if not outcomes:
        sys.exit("nothing was raced: those operators have no case in those settings")
    print_summary(outcomes)
    return 0 if all(outcome.is_right for outcome in outcomes.values()) else 1


sys.exit(main())
