"""The examples run, and print what they say they print."""

import re
import shutil

import pytest

from graphs import ROOT, run_python

PAGES = [path for pattern in ("*.md", "docs/*.md") for path in sorted(ROOT.glob(pattern))]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PROMISE = re.compile(r"^ *print\(.*\)  # (.*)$", re.MULTILINE)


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
