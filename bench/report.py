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
        self.lines: list[str] = []
        print()
        self.add(*headings)
        self.add("-" * NAME_WIDTH, *("-" * (width - 1) + ":" for width in self._widths[1:]))

    def add(self, name: str, *cells: str) -> None:
        padded = [cell.rjust(width) for cell, width in zip(cells, self._widths[1:], strict=True)]
        self.lines.append(f"| {' | '.join([name.ljust(NAME_WIDTH), *padded])} |")
        print(self.lines[-1], flush=True)


def setting() -> str:
    """The CPU and the peers' versions."""
    cpu, family = proc_field("cpuinfo", "model name"), proc_field("cpuinfo", "cpu family")
    vectors = "AVX-512" if "avx512f" in proc_field("cpuinfo", "flags") else "no AVX-512"
    return f"{cpu} (family {family}, {vectors}); ONNX Runtime {version('onnxruntime')}, OpenVINO {version('openvino')}"


def write_section(marker: str, table: Table, command: str) -> None:
    """Replaces what stands between `<!-- marker -->` and `<!-- end -->` in docs/benchmarks.md."""
    page = DOCS / "benchmarks.md"
    section = "\n".join([f"<!-- {marker} -->", *table.lines, "", f"`{command}` on {setting()}.", "<!-- end -->"])
    text, count = re.subn(
        f"<!-- {re.escape(marker)} -->.*?<!-- end -->", lambda _: section, page.read_text(), flags=re.S
    )
    if count == 0:
        sys.exit(f"{page} has no place for this table: add the lines <!-- {marker} --> and <!-- end -->")
    page.write_text(text)
