"""Imports on first use. A child that was forked during another thread's import would wait for it for ever."""

import importlib
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

_gate = threading.Condition()
_importers: list[int] = []


@contextmanager
def forks_waiting() -> Iterator[None]:
    """Goes around late imports that take no other lock. They do not wait for one another, which could deadlock."""
    with _gate:
        _importers.append(threading.get_ident())
    try:
        yield
    finally:
        with _gate:
            _importers.remove(threading.get_ident())
            _gate.notify_all()


def import_late(name: str) -> ModuleType:
    with forks_waiting():
        return importlib.import_module(name)


def _close_gate() -> None:
    _gate.acquire()
    _gate.wait_for(lambda: set(_importers) <= {threading.get_ident()})


os.register_at_fork(before=_close_gate, after_in_parent=_gate.release, after_in_child=_gate.release)
