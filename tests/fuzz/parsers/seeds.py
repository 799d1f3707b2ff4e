"""Writes the files that a parser's fuzzer starts from: `python -m tests.fuzz.parsers.seeds PARSER FOLDER`."""

import contextlib
import copy
import hashlib
import io
import re
import struct
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import isomorph
from isomorph import ir

TESTS = Path(__file__).resolve().parents[2]
LARGEST = 8192
OPERATOR_TESTS = "attention classical_models control_flow quantized_operators onnx_*"


def case_models():
    return [onnx.parser.parse_model(path.read_text()) for path in sorted(TESTS.glob("cases/*/model.onnxtxt"))]


def models_of_tests():
    """The first model that each of our tests of operators would compile. ONNX's node tests are not ours."""
    models = []

    def record(model, *arguments, **options):
        if isinstance(model, onnx.ModelProto):
            models.append(copy.deepcopy(model))
        pytest.skip()

    files = {path for name in OPERATOR_TESTS.split() for path in TESTS.glob(f"python/test_{name}.py")}
    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(io.StringIO()):
        for name in ("compile", "from_onnx", "testing.interpret"):
            patch.setattr(f"isomorph.{name}", record)
        pytest.main(["--tb=no", *sorted(str(path) for path in files if path.stem != "test_onnx_nodes")])
    return models


def sketch(schema):
    """One node with every input and attribute of the schema. It may be far from valid, but has the names right."""
    allowed = {rule.type_param_str: rule.allowed_type_strs for rule in schema.type_constraints}
    values = {"INT": 1, "INTS": [1, 1], "FLOAT": 1.0, "FLOATS": [1.0, 2.0], "STRING": "a", "STRINGS": ["a", "b"]}
    graph = helper.make_graph([], "g", [], [helper.make_empty_tensor_value_info("y0")])
    node = graph.node.add(op_type=schema.name, domain=schema.domain)
    for position, formal in enumerate(schema.inputs):
        types = allowed.get(formal.type_str, [formal.type_str])
        element = next((name for name in ("float", "int64", "uint8", "bool") if f"tensor({name})" in types), "int32")
        array = np.ones((2,) if element == "int64" else (1, 2, 2, 2), element.replace("float", "float32"))
        node.input.append(f"x{position}")
        graph.initializer.append(onnx.numpy_helper.from_array(array, node.input[-1]))
    node.output.extend(f"y{position}" for position in range(len(schema.outputs)))
    for name, attribute in sorted(schema.attributes.items()):
        if attribute.default_value.name:
            node.attribute.append(attribute.default_value)
        elif attribute.type.name in values:
            node.attribute.append(helper.make_attribute(name, values[attribute.type.name]))
    opsets = {"": 21, schema.domain: schema.since_version}
    return helper.make_model(graph, opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()])


def with_weights_fed(model):
    """An input's shape and type can be mutated, whereas a weight's must keep to its data."""
    model = copy.deepcopy(model)
    for weight in [weight for weight in model.graph.initializer if weight.data_type != onnx.TensorProto.INT64]:
        model.graph.input.append(helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims))
        model.graph.initializer.remove(weight)
    return model


def all_models():
    models = case_models() + models_of_tests() + list(map(sketch, onnx.defs.get_all_schemas_with_history()))
    return models + list(map(with_weights_fed, models))


def onnx_seeds():
    return [model.SerializeToString() for model in all_models()]


def text_seeds():
    sys.path.append(str(TESTS / "python"))
    from terms import build, random_plan

    prelude = ir.Module()
    prelude.import_prelude()
    modules = [prelude, *(build(random_plan(seed), seed) for seed in range(100))]
    for model in all_models():
        with contextlib.suppress(isomorph.Error):
            modules.append(isomorph.from_onnx(model))
    texts = list(map(str, modules))
    for path in TESTS.glob("passes/*.ir"):
        given, expected = path.read_text().split("// expect:")
        texts += [given, "isomorph 1" + expected]
    # Without the types of its bindings, a module stays well typed through many more changes.
    return [
        re.sub(r"(?m)(^ +\w+): \w+\[.*?\](?= =)|(^def main.*\)) -> .*(?= \{$)", r"\1\2", text).encode()
        for text in texts
    ]


def without_machine_code(file):
    """Nothing reads that code here, and it would draw most of the mutations."""
    (size,) = struct.unpack_from("<Q", file, 24)
    description, elements = file[32 : 32 + size], file[(32 + size + 63) // 64 * 64 :]
    while code := re.search(rb"[\x80-\xff]+[\0-\x7f](?=\x7fELF)", description):
        length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(code[0])) // 2
        description = description[: code.start()] + b"\0" + description[code.end() + length :]
    return (
        file[:24] + struct.pack("<Q", len(description)) + description + bytes(-(32 + len(description)) % 64) + elements
    )


def iso_seeds():
    files = [path.read_bytes() for path in TESTS.glob("samples/*.iso")]
    files += [isomorph.compile(model).to_bytes() for model in case_models()[::3]]
    return list(map(without_machine_code, files))


def npy_seeds():
    def written(write, *arguments, **options):
        write(file := io.BytesIO(), *arguments, **options)
        return file.getvalue()

    numbers = np.arange(6).reshape(2, 3)
    arrays = [numbers.astype(dtype) for dtype in ("?", "i1", ">i2", "u4", "f2", ">f4", "f8", "S2", ">U1", "O")]
    arrays += [numbers.T, np.array(1.5), np.zeros((0, 2)), np.array(["é", "漢字", "😀", ""]), np.zeros(2, "V2")]
    files = [written(np.lib.format.write_array, x, (version, 0)) for x in arrays for version in (1, 2, 3)]
    return files + [written(save, a=numbers, b=arrays[-2]) for save in (np.savez, np.savez_compressed)]


if __name__ == "__main__":
    parser, folder = sys.argv[1], Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    for seed in {"onnx": onnx_seeds, "text": text_seeds, "iso": iso_seeds, "npy": npy_seeds}[parser]():
        if len(seed) <= LARGEST:
            (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
