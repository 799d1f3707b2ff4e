"""The page of `isomorph profile --html`, in headless Chromium."""

import json
import os
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from playwright.sync_api import expect, sync_playwright

import isomorph
from bench import models
from commands import command, report
from graphs import ROOT, build
from isomorph import ir

BRANCHES = """(float[1, 16, 8, 8] x) => (y, best) {
    stem = Conv(x, w)
    left = Conv <pads = [1, 1, 1, 1]> (stem, wide)
    right = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (stem)
    both = Concat <axis = 1> (left, right)
    y = Conv(both, narrow)
    best = NonZero(y)
}"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def browser():
    no_network = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    # Chromium hangs if a sanitizer is preloaded.
    variables = os.environ | {"LD_PRELOAD": ""}
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path="/usr/bin/chromium", args=no_network, env=variables)


@pytest.fixture
def show(browser):
    """Opens a page. It must raise no error, and ask for no other file."""
    page = browser.new_page(viewport={"width": 1400, "height": 800}, offline=True)
    complaints, requests = [], []
    for event in ["pageerror", "console", "dialog"]:
        page.on(event, lambda complaint: complaints.append(complaint))
    page.on("request", lambda request: requests.append(request.url))

    def show(path):
        page.goto(path.resolve().as_uri())
        return page

    yield show
    page.close()
    assert (complaints, len(requests)) == ([], 1)


def written(model, *flags):
    if isinstance(model, onnx.ModelProto):
        onnx.save(model, "model.onnx")
        model = "model.onnx"
    command("profile", model, "--runs", "1", "--threads", "1", "--html", "page.html", *flags)
    return Path("page.html")


def data_in(path):
    return json.loads(re.search(r'<script id="profile"[^>]*>(.*?)</script>', path.read_text())[1])


def edges_in(path):
    """By the names of ports, and of each kernel's last ONNX node, between which edges are left out."""
    data = data_in(path)
    kernels = [kernel["nodes"][-1].split('"')[1] if kernel["nodes"] else "" for kernel in data["kernels"]]
    names = [port["name"] for port in data["inputs"]] + kernels + [port["name"] + "!" for port in data["outputs"]]
    return {f"{names[a]}>{names[b]}" for a, b in data["edges"] if names[a] != names[b] or a == b}


def branches():
    shapes = {"w": (16, 16, 1, 1), "wide": (16, 16, 3, 3), "narrow": (4, 32, 1, 1)}
    return build(BRANCHES, **{name: np.ones(shape, np.float32) for name, shape in shapes.items()})


def column(page, position):
    return page.eval_on_selector_all(
        "tbody tr:not([hidden])", f"rows => rows.map(row => row.cells[{position}].textContent)"
    )


def box_of(page, row):
    return page.locator(f'#boxes [data-node="{row.get_attribute("data-node")}"]')


def assert_selected(page, row):
    expect(page.locator("tr.selected")).to_have_attribute("data-node", row.get_attribute("data-node"))
    expect(row).to_be_in_viewport()
    expect(page.locator("#boxes .selected")).to_have_attribute("data-node", row.get_attribute("data-node"))
    expect(box_of(page, row)).to_be_in_viewport(ratio=0.99)


def test_edges_and_shapes_are_the_models_and_survive_saving():
    path = written(branches())
    assert edges_in(path) == {
        *["x>stem", "stem>left", "stem>right", "left>y", "right>y"],
        *["y>y!", "y>best", "best>best!"],
    }
    kernels = data_in(path)["kernels"]
    part = "part of f32[1, 32, 8, 8]"
    assert [kernel["writes"] for kernel in kernels[:4]] == [["f32[1, 16, 8, 8]"], [part], [part], ["f32[1, 4, 8, 8]"]]
    assert kernels[3]["reads"] == ["f32[1, 32, 8, 8]"]

    edges = edges_in(path)
    command("compile", "model.onnx")
    assert edges_in(written("model.iso")) == edges
    assert [kernel["writes"] for kernel in data_in(path)["kernels"]] == [kernel["writes"] for kernel in kernels]


def test_edges_follow_loops_and_the_branch_that_is_taken(show):
    graph = """(float[4, 4] x, int64 trips, bool flag) => (float[4, 4] y) {
        looped = Loop(trips, "", x) <body = body (int64 trip, bool go, float[4, 4] a) => (bool on, float[4, 4] b) {
            on = Identity(go)
            squared = MatMul(a, a)
            b = Softmax(squared)
        }>
        y = If(flag) <
            then_branch = yes () => (float[4, 4] taken) { taken = Exp(looped) },
            else_branch = no () => (float[4, 4] other) { other = Neg(x) }>
    }"""
    np.savez("in.npz", trips=3, flag=True)
    path = written(build(graph), "--input", "in.npz")
    tensors = {edge for edge in edges_in(path) if "looped" not in edge}  # The loop's own kernels count its trips.
    assert tensors == {"x>squared", "squared>b", "b>squared", "b>taken", "taken>y!"}
    page = show(path)
    page.locator("tbody tr", has_text="Softmax").click()
    expect(page.locator("#selected-edges .carried")).to_have_count(1)
    expect(page.locator("#details")).to_contain_text("calls: 3")


def test_edges_pass_through_calls_of_closures():
    x, y = ir.var("x", shape=(4,)), ir.var("y", shape=(4,))
    square, closure = ir.var("square"), ir.var("closure")
    body = ir.Let(square, x * x, ir.Let(closure, ir.Function([y], y - square), closure(x)))
    isomorph.compile(ir.Module({"main": ir.Function([x], body)}), opt_level=0).save("module.iso")
    assert data_in(written("module.iso"))["edges"] == [[0, 1], [0, 2], [1, 2], [2, 3]]


@pytest.mark.parametrize("rows_of_shift", [3, 1], ids=["usual", "general"])
def test_a_file_of_the_first_format_has_edges_too(rows_of_shift):
    np.savez("in.npz", x=np.ones((3, 2), np.float32), shift=np.ones((rows_of_shift, 2), np.float32))
    edges = edges_in(written(ROOT / "tests" / "samples" / "format-1.iso", "--input", "in.npz"))
    assert {"shift>y", "y>y!", "x>b", "b>b", "b>doubled!", "past>present", "x>present", "present>present!"} <= edges
    assert {edge for edge in edges if edge.endswith(">cries")} == {"words>cries"}


def test_sorting_selecting_searching_panning_and_zooming(show):
    path = written(branches())
    kernels = data_in(path)["kernels"]
    page = show(path)
    by_time = sorted(range(1, len(kernels) + 1), key=lambda number: -kernels[number - 1]["ms"])
    assert column(page, 0) == list(map(str, by_time))
    brightness = [
        sum(map(int, re.findall(r"\d+", box_of(page, row).get_attribute("fill"))))
        for row in page.locator("tbody tr").all()
    ]
    assert brightness == sorted(brightness) != brightness[::-1]
    assert page.locator("#edges path").count() == len(data_in(path)["edges"])
    expect(page.locator("#labels")).to_contain_text('MaxPool "right"')

    for falling in [False, True]:
        page.get_by_role("button", name="#").click()
        assert column(page, 0) == list(map(str, sorted(by_time, reverse=falling)))
    page.get_by_role("button", name="Nodes").click()
    assert column(page, 3) == sorted(column(page, 3))

    pool, stem = (page.locator("tbody tr", has_text=name) for name in ["MaxPool", '"stem"'])
    pool.click()
    assert_selected(page, pool)
    expect(page.locator("#selected-edges path")).to_have_count(2)
    box_of(page, stem).click()
    assert_selected(page, stem)
    expect(page.locator("#details")).to_contain_text("f32[1, 16, 8, 8]")
    page.locator("#details button", has_text="pool").click()
    assert_selected(page, pool)

    page.keyboard.type("/conv")
    assert set(column(page, 3)) == {'Conv "left"', 'Conv "stem"', 'Conv "y"'}
    expect(box_of(page, pool)).to_have_class(re.compile("unmatched"))
    page.keyboard.press("Enter")
    page.keyboard.press("ArrowDown")
    assert_selected(page, stem)
    page.keyboard.press("Escape")
    assert len(column(page, 0)) == len(kernels)
    expect(page.locator(".selected, .unmatched")).to_have_count(0)

    before = box_of(page, stem).bounding_box()
    page.mouse.move(before["x"] + 30, before["y"] + 10)
    page.mouse.down()
    page.mouse.move(before["x"] + 70, before["y"] + 35)
    page.mouse.up()
    assert box_of(page, stem).bounding_box() == pytest.approx({**before, "x": before["x"] + 40, "y": before["y"] + 25})
    expect(page.locator(".selected")).to_have_count(0)
    page.click("#zoom-in")
    assert box_of(page, stem).bounding_box()["width"] > 1.4 * before["width"]
    page.click("#fit")
    assert box_of(page, stem).bounding_box() == pytest.approx(before)


def test_long_times_are_shown_in_full(show):
    path = written(branches())
    data = data_in(path)
    times = {999.99: "999.99 ms", 100: "100.00 ms", 999.999: "1.00 s", 888888: "888.89 s"}
    for kernel, ms in zip(data["kernels"], times, strict=False):
        kernel["ms"] = ms
    data["latency_ms"] = max(times)
    path.write_text(
        re.sub(
            r'(<script id="profile"[^>]*>).*?(?=</script>)', lambda found: found[1] + json.dumps(data), path.read_text()
        )
    )
    page = show(path)
    assert set(times.values()) <= set(column(page, 1))
    is_cut = "cells => cells.filter(cell => cell.scrollWidth > cell.clientWidth).map(cell => cell.textContent)"
    assert page.eval_on_selector_all("td:nth-child(2), td:nth-child(3)", is_cut) == []
    gaps = """times => times.map(time => {
        const method = time.previousSibling.getBBox();
        return time.getBBox().x - method.x - method.width; })"""
    assert min(page.eval_on_selector_all("#labels .time", gaps)) > 0


def test_methods_are_explained(show):
    page = show(written(branches()))
    expect(page.locator("#details")).to_contain_text("reads its input where it lies")
    for node, meaning in [
        ('"stem"', r"A tile of \d+ rows by \d"),
        ("MaxPool", "Generated loops"),
        ("NonZero", "A routine"),
    ]:
        row = page.locator("tbody tr", has_text=node).first
        row.click()
        expect(page.locator("#details")).to_contain_text(re.compile(meaning))
        expect(row.locator("td").nth(4)).to_have_attribute("title", re.compile(meaning))


HOSTILE_NAMES = [
    b"</script><b>",
    b"<!--<script>",
    b"\"'`${alert(1)}\\ &lt; {{profile}} $& \\0",
    b"<img src=x onerror=alert(1)>",
    "a\u2028b\u202ec\x9b2J 漢字".encode(),
    b"bad \xff\x9b \xc3",
    b"one\nforged row\r\0",
    b"\x1b[2J\x1b]0;title\x07",
]


def test_names_stay_text(show, tmp_path, monkeypatch):
    # The names go into the file's bytes, as protobuf would refuse some.
    marks = [str(number).encode().ljust(len(name), b"@") for number, name in enumerate(HOSTILE_NAMES)]
    steps = "\n".join(f"v{number + 1} = MatMul(v{number}, v{number})" for number in range(len(marks)))
    model = build(f'(float[2, 2] v0) => ("<b>out") {{ {steps} "<b>out" = Identity(v{len(marks)}) }}')
    for node, mark in zip(model.graph.node, marks, strict=False):
        node.name = mark.decode()
    content = model.SerializeToString()
    for mark, name in zip(marks, HOSTILE_NAMES, strict=True):
        content = content.replace(mark, name)
    Path("<b>.onnx").write_bytes(content)
    names = [f'MatMul "{name.decode(errors="replace")}"' for name in HOSTILE_NAMES]

    monkeypatch.setenv("ISOMORPH_DUMP_ASM", str(tmp_path))
    flags = ["--runs", "1", "--no-cache", "--html", "page.html", "--trace", "trace.json"]
    table = command("profile", "<b>.onnx", *flags).stdout
    rows = table.split("\n\n")[0].splitlines()[2:]
    assert ["MatMul" in row and row.isprintable() for row in rows] == [True] * len(names)
    assert "</script><b>" in rows[0]
    assert "漢字" in table
    assert [event["name"] for event in json.loads(Path("trace.json").read_text())["traceEvents"]] == names

    listings = [path.read_text() for path in tmp_path.glob("*.s")]
    symbols = {symbol for listing in listings for symbol in re.findall(r"\.globl\s+(.*)", listing)}
    assert symbols
    assert [symbol for symbol in symbols if not re.fullmatch("kernel_[0-9a-f]{32}", symbol)] == []
    assert not any("script" in listing for listing in listings)

    page = show(Path("page.html"))
    page.get_by_role("button", name="#").click()
    assert column(page, 3) == names
    for row, name in zip(page.locator("tbody tr").all(), names, strict=True):
        row.click()
        assert page.locator("#details dd").first.text_content() == name
        assert box_of(page, row).text_content() == name
    page.fill("#search", "</script><b>")
    assert column(page, 3) == names[:1]
    page.click("#fit")
    expect(page.locator("#labels")).to_contain_text("<b>out")
    expect(page.locator("h1")).to_have_text("<b>.onnx")
    assert (page.locator("b, img").count(), page.locator("script").count()) == (0, 2)


def test_a_model_with_no_kernel(show):
    page = show(written(build("(float[2] x) => (float[2] y) { y = Identity(x) }")))
    expect(page.locator("#details")).to_contain_text("no kernel")
    assert (page.locator("#boxes rect").count(), page.locator("#edges path").count()) == (2, 1)


def assert_usable(page, kernels, name):
    """The node `name`, which lies far down the graph, can be found and read, and no two boxes overlap."""
    assert page.locator("tbody tr").count() == kernels
    page.get_by_role("button", name="#").click()
    page.fill("#search", name)
    page.keyboard.press("Enter")
    assert_selected(page, page.locator("tbody tr:not([hidden])"))
    expect(page.locator("#labels")).to_contain_text(name[-12:])
    assert page.locator("#labels g").count() < 100
    boxes = page.eval_on_selector_all(
        "#boxes rect", "all => all.map(box => [box.y.baseVal.value, box.x.baseVal.value])"
    )
    steps = np.diff(sorted(boxes), axis=0)
    assert np.all((steps[:, 0] > 60) | ((steps[:, 0] == 0) & (steps[:, 1] > 224)))
    page.click("#fit")
    for box in [page.locator("#boxes rect").first, page.locator("#boxes rect").last]:
        expect(box).to_be_in_viewport()


def test_a_large_graph_with_long_edges(show):
    count = 6500
    sources = np.random.default_rng(0).integers(0, np.arange(1, count + 1))
    steps = "\n".join(f"v{number + 1} = Min(v{number}, v{source})" for number, source in enumerate(sources))
    path = written(build(f"(float[2] v0) => (v{count}) {{ {steps} }}"), "-O0")
    expected = {f"v{source}>v{number + 1}" for number in range(count) for source in [number, sources[number]]}
    assert edges_in(path) == {*expected, f"v{count}>v{count}!"}
    assert_usable(show(path), count, '"v6400"')


@pytest.mark.models
def test_piper(show):
    path = written(models.model_path("piper"), "--input", models.case_paths("piper")[0])
    assert_usable(show(path), len(data_in(path)["kernels"]), "/dec/conv_post/Conv")


def test_a_page_is_written_through_a_link():
    onnx.save(branches(), "model.onnx")
    Path("kept.html").touch()
    Path("link.html").symlink_to("kept.html")
    report("profile", "model.onnx", "--runs", "1", "--html", "link.html")
    assert data_in(Path("kept.html"))["model"] == "model.onnx"


@pytest.mark.parametrize(("path", "clue"), [("model.onnx", "replace the model"), ("no/page.html", "cannot be written")])
def test_a_page_that_cannot_be_written(path, clue):
    onnx.save(branches(), "model.onnx")
    assert clue in report("profile", "model.onnx", "--runs", "1", "--html", path, status=1)["error"]["cause"]
    assert onnx.load("model.onnx") == branches()
    assert list(Path().iterdir()) == [Path("model.onnx")]
