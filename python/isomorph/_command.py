"""The entry of the installed `isomorph` command. The program lies in the package, beside the code generator."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that.
    os.environ["LD_ORIGIN_PATH"] = str(Path(__file__).parent)  # The loader needs this where there is no /proc.
    os.environ.setdefault("ISOMORPH_PYTHON", sys.executable)
    os.execv(Path(__file__).with_name("isomorph"), sys.argv)
