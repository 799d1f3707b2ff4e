"""Each public name of ONNX Runtime is offered by the layer with the same arguments, or is documented as absent."""

import enum
import inspect
import re

import onnxruntime
import pytest

from graphs import ROOT
from isomorph.compat import onnxruntime as layer

CLASSES = [
    *["InferenceSession", "SessionOptions", "RunOptions", "IOBinding", "OrtValue", "NodeArg", "ModelMetadata"],
    *["GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder"],
]


def documented_as_absent(owner):
    section = (
        (ROOT / "docs/from-onnxruntime.md").read_text().partition("## What is not offered")[2].partition("\n## ")[0]
    )
    rows = re.findall(rf"^\| `{owner}` \|(.*)", section, re.MULTILINE)
    return set(re.findall(r"`(\w+)`", " ".join(rows)))


def public_members(owner):
    return {name: value for name, value in inspect.getmembers(owner) if name[0] != "_" and not inspect.ismodule(value)}


@pytest.mark.parametrize("owner", ["onnxruntime", *CLASSES])
def test_every_name_is_offered_or_documented_as_absent(owner):
    theirs, ours = (ort if owner == "onnxruntime" else getattr(ort, owner) for ort in (onnxruntime, layer))
    # A class shows neither the fields of a dataclass nor the attributes of an enumerator.
    offered = {*dir(ours), *getattr(ours, "__dataclass_fields__", ())}
    if isinstance(ours, enum.EnumMeta):
        offered |= set(dir(ours(0)))
    assert public_members(theirs).keys() - offered == documented_as_absent(owner)


def test_every_exception_can_be_caught():
    theirs, ours = (public_members(ort.capi.onnxruntime_pybind11_state) for ort in (onnxruntime, layer))
    exceptions = {name for name, value in theirs.items() if inspect.isclass(value) and issubclass(value, Exception)}
    assert "Fail" in exceptions
    assert exceptions <= ours.keys()


@pytest.mark.parametrize("owner", ["InferenceSession", "IOBinding", "OrtValue"])
def test_arguments_have_the_same_names_and_defaults(owner):
    theirs, ours = (getattr(ort, owner) for ort in (onnxruntime, layer))
    shared = (public_members(theirs).keys() - documented_as_absent(owner)) | (
        {"__init__"} if owner != "OrtValue" else set()
    )

    def arguments(kind):
        signatures = {name: inspect.signature(getattr(kind, name)) for name in shared}
        return {
            name: [(p.name, p.default) for p in signature.parameters.values()] for name, signature in signatures.items()
        }

    assert arguments(ours) == arguments(theirs)
