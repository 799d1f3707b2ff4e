"""The manual's examples print what they say they print, and its links lead somewhere."""

import re
import shutil

import pytest

from commands import command, output_of
from graphs import ENVIRONMENTS, ROOT, run_python

PAGES = [path for pattern in ("*.md", "docs/*.md") for path in sorted(ROOT.glob(pattern))]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PROMISE = re.compile(r"^ *print\(.*\)  # (.*)$", re.MULTILINE)
LINK = re.compile(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)")
CODE = re.compile(r"^```.*?^```$", re.MULTILINE | re.DOTALL)


def prose_of(page):
    return CODE.sub("", page.read_text())


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)$", prose_of(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for path, anchor in LINK.findall(re.sub(r"`.*?`", "", prose_of(page))):
        target = page.parent / (path or page.name)
        assert target.exists()
        assert not anchor or anchor in anchors_in(target)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_sources_that_a_page_names_exist(page):
    names = re.findall(r"`((?:[\w-]+/)+[\w-]+\.(?:h|cpp|py))`", prose_of(page))
    assert [name for name in names if not (ROOT / name).exists() and not (ROOT / "src" / name).exists()] == []


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "docs/extending.md"])
def test_a_guide_quotes_real_code(page):
    sources = " ".join(word for path in (ROOT / "src").rglob("*.[hc]*") for word in path.read_text().split())
    quotes = re.findall(r"^```cpp\n(.*?)^```$", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
    assert quotes
    assert [quote for quote in quotes if " ".join(quote.split()) not in sources] == []


def test_the_readme_leads_to_every_page():
    linked = {ROOT / path for path, _ in LINK.findall(prose_of(ROOT / "README.md"))}
    assert set(PAGES) - linked == {ROOT / "README.md"}


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_a_pages_python_runs(page, tmp_path):
    """The blocks of a page form one script. A comment after a `print` is a line that it must print."""
    script = "\n".join(BLOCK.findall(page.read_text()))
    (tmp_path / "page.py").write_text(script)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    printed = run_python("page.py", cwd=tmp_path).splitlines()
    assert [line for line in PROMISE.findall(script) if line not in printed] == [], printed


def test_the_example_writes_the_files_that_are_kept_beside_it(tmp_path):
    assert "0.2" in run_python(ROOT / "examples" / "edges.py", tmp_path)
    for name in ("edges.onnx", "square.npy"):
        assert (tmp_path / name).read_bytes() == (ROOT / "examples" / name).read_bytes()


@pytest.mark.parametrize("exported", [False, pytest.param(True, marks=pytest.mark.models)])
def test_the_tutorial_can_be_followed(exported, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (_, export), *steps = re.findall(r"^```(\w+)\n(.*?)^```$", (ROOT / "docs/tutorial.md").read_text(), re.M | re.S)
    if exported:
        output_of(ENVIRONMENTS / "exporter/bin/python", "-c", export)
    else:
        shutil.copy(ROOT / "examples/edges.onnx", "model.onnx")
    assert steps
    for language, code in steps:
        if language == "py":
            assert run_python("-c", code).splitlines() == PROMISE.findall(code)
        else:
            for line in code.splitlines():
                command(*line.split()[1:])
