"""The time that rapidocr needs for a page, on ONNX Runtime and through the layer that stands in for it.

usage: python -m bench.ocr, in an environment that has requirements/clients.txt.
"""

import multiprocessing
import statistics
import sys
from importlib.metadata import version

from bench.measure import seconds_of
from bench.report import DOCS, Table

PAGE, ROUNDS = DOCS.parent / "examples" / "page.png", 7
reader = None


def read_page(through_the_layer: bool) -> tuple[float, tuple[str, ...]]:
    """The first call in a process also imports rapidocr and opens its three models."""
    text: list[str] = []

    def read() -> None:
        global reader
        if reader is None:
            if through_the_layer:
                from isomorph.compat.onnxruntime import install

                install()
            from rapidocr import RapidOCR

            reader = RapidOCR(params={"Global.log_level": "error"})
        text.extend(reader(PAGE).txts)

    return seconds_of(read), tuple(text)


if __name__ == "__main__":
    new_process = multiprocessing.get_context("spawn").Pool
    with new_process(1) as warming:  # Fills the disk cache.
        warming.apply(read_page, [True])
    with new_process(1) as peer, new_process(1) as layer:
        rounds = [(peer.apply(read_page, [False]), layer.apply(read_page, [True])) for _ in range(1 + ROUNDS)]
    if len({text for pair in rounds for _, text in pair}) != 1:
        sys.exit("the texts differ")
    table = Table(f"rapidocr {version('rapidocr')}", "ONNX Runtime (ms)", "isomorph (ms)", "Speed-up")
    for name, pairs in {"Start and first page": rounds[:1], "Each further page": rounds[1:]}.items():
        theirs, ours = (1000 * statistics.median(pair[side][0] for pair in pairs) for side in (0, 1))
        table.add(name, f"{theirs:.0f}", f"{ours:.0f}", f"{theirs / ours:.2f}")
