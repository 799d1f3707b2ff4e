"""Tables for the terminal and for docs/benchmarks.md."""

import re
import sys
from importlib.metadata import version
from pathlib import Path

from bench.measure import proc_field

DOCS = Path(__file__).resolve().parent.parent / "docs"
NAME_WIDTH, CELL_WIDTH = 20, 8


class Table:
    """A Markdown table that prints each row as it is measured."""

    def __init__(self, *headings: str) -> None:
        self._widths = [NAME_WIDTH, *(max(CELL_WIDTH, len(heading)) for heading in headings[1:])]
        self._headings = headings
        self._rows: list[tuple[str, ...]] = []
        print()
        self._print(*headings)
        self._print("-" * NAME_WIDTH, *("-" * (width - 1) + ":" for width in self._widths[1:]))

    def add(self, *cells: str) -> None:
        self._rows.append(cells)
        self._print(*cells)

    def _print(self, name: str, *cells: str) -> None:
        padded = [cell.rjust(width) for cell, width in zip(cells, self._widths[1:], strict=True)]
        print(f"| {' | '.join([name.ljust(NAME_WIDTH), *padded])} |", flush=True)

    def for_the_manual(self) -> list[str]:
        """One line for each case: the figures for the first count of threads, and the speed alone for the others."""
        rows: dict[tuple[str, ...], dict[str, str]] = {}
        label = self._headings.index("Threads") if "Threads" in self._headings else 1
        for cells in self._rows:
            row = dict(zip(self._headings, cells, strict=True))
            threads = row.pop("Threads", "")
            speed = {f"Speed on {threads}": row.pop("Speed")} if threads else {}
            rows.setdefault(cells[:label], row).update(speed)
        headings = list(next(iter(rows.values())))
        lines = [headings, ["---", *["--:"] * (len(headings) - 1)], *(row.values() for row in rows.values())]
        return [f"| {' | '.join(line)} |" for line in lines]


def setting() -> str:
    """The CPU and the peers' versions."""
    cpu, family = proc_field("cpuinfo", "model name"), proc_field("cpuinfo", "cpu family")
    vectors = "AVX-512" if "avx512f" in proc_field("cpuinfo", "flags") else "no AVX-512"
    return f"{cpu} (family {family}, {vectors}); ONNX Runtime {version('onnxruntime')}, OpenVINO {version('openvino')}"


def write_section(marker: str, table: Table, command: str) -> None:
    """Replaces what stands between `<!-- marker -->` and `<!-- end -->` in docs/benchmarks.md."""
    page = DOCS / "benchmarks.md"
    lines = [f"<!-- {marker} -->", *table.for_the_manual(), "", f"`{command}` on {setting()}.", "<!-- end -->"]
    section = "\n".join(lines)
    text, count = re.subn(
        f"<!-- {re.escape(marker)} -->.*?<!-- end -->", lambda _: section, page.read_text(), flags=re.S
    )
    if count == 0:
        sys.exit(f"{page} has no place for this table: add the lines <!-- {marker} --> and <!-- end -->")
    page.write_text(text)
