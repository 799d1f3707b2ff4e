"""Races isomorph against ONNX Runtime and OpenVINO. Fails if one of our results is wrong."""

import argparse
import shlex
import sys

from bench import models
from bench.calls import print_calls_table
from bench.chart import chart
from bench.cores import print_cores_table
from bench.decoding import decoding_table
from bench.doors import print_doors_table
from bench.drift import drift_table
from bench.exact import exact_table
from bench.forests import print_forest_table
from bench.graph_sizes import print_graph_size_table
from bench.loading import print_load_table
from bench.report import DOCS, Table, setting, write_section
from bench.sizes import print_scaling_table, print_stream_table
from bench.speed import speed_table
from bench.start import start_table

PARTS = ["speed", "start", "load", "stream", "scaling", "decoding", "calls", "forests", "bf16", "exact", "graphs"]
PARTS += ["doors", "cores"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    groups = ", ".join(models.GROUPS)
    parser.add_argument("names", nargs="*", metavar="NAME", default=["vision"], help=f"a model, or one of {groups}")
    parser.add_argument("--only", action="append", choices=PARTS, help="measure this part alone; may be repeated")
    parser.add_argument("--threads", action="append", type=int, help="may be repeated (default: 1 and 2)")
    parser.add_argument("--rounds", type=int, default=15, help="turns for each engine; fewer than 15 are noisy")
    parser.add_argument("--write", action="store_true", help="put the main tables and the chart in docs/")
    parser.add_argument("--list", action="store_true", help="print the models' names and stop")
    arguments = parser.parse_args()
    arguments.threads = arguments.threads or [1, 2]
    if min(arguments.rounds, *arguments.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    names, parts, rounds = models.select(arguments.names), arguments.only or PARTS, arguments.rounds
    if arguments.list:
        print(*names)
        return 0

    def publish(marker: str, table: Table) -> None:
        if arguments.write:
            write_section(marker, table, shlex.join(["./dev", "bench", *sys.argv[1:]]))

    print(setting())
    subject, most_threads, all_right = " ".join(arguments.names), max(arguments.threads), True
    quantised = [name for name in names if models.RECIPES[name].float_twin]
    floats = [name for name in names if name not in quantised]
    if "speed" in parts and floats:
        table, results = speed_table(floats, arguments.threads, rounds)
        all_right = all(result.is_right for result in results)
        publish(f"speed {subject}", table)
        if arguments.write and subject == "vision":
            (DOCS / "speed-vision.svg").write_text(chart(results, setting()))
    for part, members, marker in [("speed", quantised, "quantised"), ("bf16", floats, "bf16")]:
        if members and part in (arguments.only or ["speed"]):
            table, results = drift_table(members, arguments.threads, rounds)
            all_right &= all(result.is_right for result in results)
            publish(marker, table)
    if "start" in parts:
        publish(f"start {subject}", start_table(names, most_threads, rounds))
    if "load" in parts:
        print_load_table(names, most_threads, rounds)
    if "stream" in parts and "ocr-rec" in names:
        print_stream_table(min(arguments.threads), rounds)
    if "scaling" in parts and {"ocr-det", "ocr-rec"} & set(names):
        print_scaling_table(min(arguments.threads), rounds)
    if "decoding" in parts and "smollm2" in names:
        table, tokens_are_right = decoding_table(arguments.threads, rounds)
        all_right &= tokens_are_right
        publish("decoding", table)
    if "calls" in parts and "silero-vad" in names:
        print_calls_table(rounds)
    if "doors" in (arguments.only or []):
        all_right &= print_doors_table(names, arguments.threads, rounds)
    if "cores" in (arguments.only or []):
        print_cores_table(names, rounds)
    if "forests" in (arguments.only or []):
        all_right &= print_forest_table(arguments.threads, rounds)
    if "exact" in (arguments.only or []):
        publish("exact", exact_table(names, arguments.threads, rounds))
    if "graphs" in (arguments.only or []):
        print_graph_size_table()
    return 0 if all_right else 1


sys.exit(main())
