"""What a new or a larger input size costs, on the OCR models."""

from functools import partial

import numpy as np

from bench import models
from bench.engines import Feeds, open_isomorph
from bench.measure import megabytes, race, seconds_of
from bench.models.samples import page
from bench.report import Table

LINE_HEIGHT, NARROWEST, WIDEST = 48, 64, 960
LINES_IN_A_ROUND = 20


def pages(batch: int, height: int, width: int) -> Feeds:
    return {"x": np.repeat(page(width, height), batch, axis=0)}


def print_stream_table(threads: int, rounds: int) -> None:
    """Lines of random widths, each timed in turn with a line of the mean width."""
    usual_width = (NARROWEST + WIDEST) // 2
    usual = pages(1, LINE_HEIGHT, usual_width)
    run = open_isomorph(models.model_path("ocr-rec"), usual, threads)
    run(usual)
    widths = np.random.default_rng(0).integers(NARROWEST, WIDEST + 1, rounds * LINES_IN_A_ROUND)
    random_seconds, usual_seconds, memory = 0.0, 0.0, [megabytes("VmRSS")]
    for width in widths:
        random_seconds += seconds_of(partial(run, pages(1, LINE_HEIGHT, int(width))))
        run(usual)  # The call that is timed must not be the first at its size.
        usual_seconds += seconds_of(partial(run, usual))
        memory.append(megabytes("VmRSS"))
    ratio = (random_seconds / widths.mean()) / (usual_seconds / usual_width)

    table = Table(
        "Model", "Lines", "Widths", "Time per pixel, over one width's", "MB gained in first half", "In second"
    )
    halfway = memory[len(memory) // 2]
    gains = [f"{gain:.1f}" for gain in (halfway - memory[0], memory[-1] - halfway)]
    table.add("ocr-rec", str(len(widths)), f"{NARROWEST}-{WIDEST}", f"{ratio:.2f}", *gains)


def print_scaling_table(threads: int, rounds: int) -> None:
    """Ten times the batch, and ten times the pixels."""
    table = Table("Model", "Batch x height x width", "Ten times as large", "Small ms", "Large ms", "Ratio")
    for name, small, large in [
        ("ocr-det", (1, 320, 320), (10, 320, 320)),
        ("ocr-det", (1, 320, 320), (1, 640, 1600)),
        ("ocr-rec", (1, 48, 320), (10, 48, 320)),
        ("ocr-rec", (1, 48, 320), (1, 48, 3200)),
    ]:
        run = open_isomorph(models.model_path(name), pages(*small), threads)
        before, after = race([partial(run, pages(*size)) for size in (small, large)], rounds)
        sizes = [" x ".join(map(str, size)) for size in (small, large)]
        table.add(name, *sizes, f"{before * 1e3:.2f}", f"{after * 1e3:.2f}", f"{after / before:.1f}")
