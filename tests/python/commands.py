"""Ways to run the `isomorph` command."""

import json
import subprocess

from graphs import ROOT

COMMAND = ROOT / "build" / "default" / "isomorph"


def command(*words, status=0):
    finished = subprocess.run([COMMAND, *words], capture_output=True, text=True, timeout=300, check=False)
    assert finished.returncode == status, finished.stderr
    return finished


def report(*words, status=0):
    return json.loads(command(*words, "--json", status=status).stdout)
