"""Tests that need Ray. test_ray.py runs them, in Ray's environment and with no network."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
import ray
from ray import serve

import isomorph
import isomorph.ray
from bench.cluster import ON_A_NODE_OF_ITS_OWN, two_nodes
from graphs import ROOT, assert_refused
from isomorph.testing import compile_count

EDGES = ROOT / "examples" / "edges.onnx"
IMAGES = np.random.default_rng(0).random((256, 1, 64, 64), np.float32)


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with two_nodes():
        yield


@pytest.fixture(scope="module")
def expected():
    return isomorph.compile(EDGES).run({"image": IMAGES})["strength"]


def predict(predictor):
    rows = [{"number": number, "image": image} for number, image in enumerate(IMAGES)]
    pool = ray.data.ActorPoolStrategy(size=2)
    dataset = ray.data.from_items(rows, override_num_blocks=32)
    results = dataset.map_batches(predictor, batch_size=8, compute=pool, **ON_A_NODE_OF_ITS_OWN)
    (batch,) = results.iter_batches(batch_size=2 * len(rows))
    return {name: column[np.argsort(batch["number"])] for name, column in batch.items()}


def watched(predictor, folder, fatal_row=None):
    """Each load leaves a file in the folder. The first worker that meets `fatal_row` is killed."""

    class Watched(predictor):
        def __init__(self):
            super().__init__()
            facts = [ray.get_runtime_context().get_node_id(), compile_count(self.model)]
            (folder / f"{os.urandom(8).hex()}.load").write_text(json.dumps(facts))

        def __call__(self, batch):
            if fatal_row in batch["number"] and not (folder / "killed").exists():
                (folder / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return super().__call__(batch)

    return Watched


@pytest.mark.parametrize("fatal_row", [None, 128])
def test_two_nodes_give_the_results_of_one_process(fatal_row, expected, tmp_path):
    results = predict(watched(isomorph.ray.predictor(EDGES, cache=False), tmp_path, fatal_row))
    np.testing.assert_equal(results, {"number": np.arange(len(IMAGES)), "strength": expected})
    assert (tmp_path / "killed").exists() == bool(fatal_row)
    nodes, compiles = zip(*(json.loads(file.read_text()) for file in tmp_path.glob("*.load")), strict=True)
    assert len(set(nodes)) == 2
    assert len(nodes) in ({2, 3} if fatal_row else {2})
    assert not any(compiles)


def test_a_compiled_model_takes_no_options():
    assert_refused(lambda: isomorph.ray.predictor(isomorph.compile(EDGES), threads=2), "threads")


def test_the_page_on_serving(capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    exec((ROOT / "docs" / "serving.md").read_text().partition("```py\n")[2].partition("```")[0], {})
    assert "(1, 2, 2)" in capsys.readouterr().out.splitlines()


def test_the_example_serves_batches(expected):
    from examples.serve import app

    def post(image):
        with build_opener(ProxyHandler({})).open(
            "http://127.0.0.1:8000/", json.dumps({"image": image}).encode()
        ) as reply:
            return json.load(reply)

    serve.run(app)
    with ThreadPoolExecutor(32) as clients:
        replies = list(clients.map(post, IMAGES[:64, 0].tolist()))
    np.testing.assert_equal(np.float32([reply["strength"] for reply in replies]), expected[:64])
    assert max(reply["batch"] for reply in replies) > 1
    with pytest.raises(HTTPError, match="400"):
        post([1, 2, 3])
    serve.shutdown()
