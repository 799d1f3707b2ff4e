"""The speed-up that `isomorph profile --cores` projects for a large machine."""

from bench import models
from bench.doors import command_report
from bench.report import Table

CORES = 16


def print_cores_table(names: list[str], rounds: int) -> None:
    table = Table("Model", "One core ms", f"Projected on {CORES}", "Speed-up", "Loses most".ljust(28))
    for name in names:
        for case in models.case_paths(name):
            flags = ["--input", case, "--threads", 1, "--runs", rounds, "--cores", CORES]
            projection = command_report("profile", models.model_path(name), *flags)["projection"]
            times = (f"{projection[key]:.2f}" for key in ("one_core_ms", "projected_ms"))
            label = f"{name} {case.stem}".removesuffix(" default")
            table.add(label, *times, f"{projection['speedup']:.1f}", projection["limits"][0]["method"])
