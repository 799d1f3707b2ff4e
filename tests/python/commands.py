"""Ways to run the `isomorph` command, and other programs."""

import json
import os
import resource
import subprocess

import pytest

from graphs import BUILD, PACKAGES, SANITIZED

COMMAND = BUILD / "isomorph"


def command(*words, status=0):
    finished = subprocess.run([COMMAND, *words], capture_output=True, text=True, timeout=300, check=False)
    assert finished.returncode == status, finished.stderr
    return finished


def report(*words, status=0):
    return json.loads(command(*words, "--json", status=status).stdout)


def output_of(*words, cwd=None, **variables):
    """What any program prints, with these variables added to the environment. It must succeed."""
    finished = subprocess.run(words, cwd=cwd, env=os.environ | variables, capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def limited(*words, stdout=subprocess.PIPE, **caps):
    """Runs any program under limits, such as `AS=2**30` for RLIMIT_AS. Few threads keep its address space small."""
    if SANITIZED and "AS" in caps:
        pytest.skip("a sanitizer cannot start under a cap on address space")

    def apply_caps():
        for name, cap in {"CORE": 0, **caps}.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (cap, cap))

    variables = os.environ | {"PYTHONPATH": str(PACKAGES), "OMP_NUM_THREADS": "2"}
    return subprocess.run(
        words, stdout=stdout, stderr=subprocess.PIPE, text=True, env=variables, preexec_fn=apply_caps, check=False
    )
