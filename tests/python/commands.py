"""Ways to run the `isomorph` command, and other programs."""

import json
import os
import subprocess

from graphs import BUILD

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
