"""The speed table as a bar chart in SVG."""

import math
from html import escape

from bench.speed import Result

WIDTH, LEFT, RIGHT, TOP, BAR, GAP = 780, 190, 50, 92, 15, 12
COLOURS = ["#1f6fb2", "#7db8e6", "#e0a030", "#8a8a8a"]


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{colour}"/>'


def chart(results: list[Result], setting: str) -> str:
    cases = list(dict.fromkeys(result.case for result in results))
    thread_counts = list(dict.fromkeys(result.threads for result in results))
    row = BAR * len(thread_counts) + GAP
    bottom = TOP + row * len(cases)
    halves = math.ceil(2 * max(1, *(result.speed for result in results)))
    scale = (WIDTH - LEFT - RIGHT) / (halves / 2)

    shapes = [
        box(0, 0, WIDTH, bottom + 30, "white"),
        text(16, 26, "Speed over the faster of ONNX Runtime and OpenVINO", 'font-size="17" font-weight="bold"'),
        text(16, 46, setting, 'fill="#555"'),
    ]
    for half in range(halves + 1):
        x = LEFT + scale * half / 2
        shapes += [box(x, TOP - GAP, 1, bottom - TOP + GAP, "#222" if half == 2 else "#ddd")]
        shapes += [text(x, bottom + 17, f"{half / 2:g}x", 'text-anchor="middle"')]
    for series, threads in enumerate(thread_counts):
        x = LEFT + 110 * series
        shapes += [box(x, 58, 12, 12, COLOURS[series % len(COLOURS)])]
        shapes += [text(x + 18, 69, "1 thread" if threads == 1 else f"{threads} threads")]
    for position, case in enumerate(cases):
        shapes += [text(LEFT - 10, TOP + row * position + (row - GAP) / 2 + 4, case, 'text-anchor="end"')]
    for result in results:
        series = thread_counts.index(result.threads)
        y, length = TOP + row * cases.index(result.case) + BAR * series, scale * result.speed
        shapes += [box(LEFT, y, length, BAR - 1, COLOURS[series % len(COLOURS)])]
        shapes += [text(LEFT + length + 5, y + 12, f"{result.speed:.2f}")]

    size = f'width="{WIDTH}" height="{bottom + 30}" viewBox="0 0 {WIDTH} {bottom + 30}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([opening, *shapes, "</svg>", ""])
