"""Every version of every standard operator, against its schema. ONNX's node tests supply the operands."""

import collections
import functools
import itertools
import re
import warnings

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.backend.test.loader import load_model_tests

import isomorph
from isomorph.testing import interpret
from nodes import f32, floats, i64, node_model

SCHEMAS = collections.defaultdict(list)
for each in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda schema: -schema.since_version):
    if not each.domain:
        SCHEMAS[each.name].append(each)

TESTED_AS_CONTROL_FLOW = re.compile("If|Loop|Scan|Optional.*|Sequence.*|SplitToSequence|ConcatFromSequence")
OPERATORS = sorted(name for name in SCHEMAS.keys() - {"ImageDecoder"} if not TESTED_AS_CONTROL_FLOW.fullmatch(name))
OLDEST_OPSET = 7

MEANINGLESS_TYPES = {("Col2Im", "string"), ("Col2Im", "bool")}
"""The schema lists every type, though the operator adds."""

EXCLUSIVE = {
    "Constant": SCHEMAS["Constant"][0].attributes,
    "Pack": {"radix", "group_size"},
    "Unpack": {"radix", "group_size"},
    "TfIdfVectorizer": {"pool_int64s"},
}
"""Attributes that are refused beside one that an example has."""

Example = collections.namedtuple("Example", ["inputs", "attributes", "outputs"])

IMAGE = floats(1, 4, 2, 2)
OWN_EXAMPLES = {
    "DepthToSpace": [Example([("input", IMAGE)], {"blocksize": 2}, 1)],
    "MaxRoiPool": [Example([("X", IMAGE), ("rois", f32(0, 0, 0, 1, 1)[None])], {"pooled_shape": [1, 2]}, 1)],
    "Mish": [Example([("X", IMAGE)], {}, 1)],
    "Multinomial": [Example([("input", floats(9, 4))], {}, 1)],
    "Resize": [
        Example([("X", IMAGE), ("scales", f32(1, 1, 2, 1.5))], {}, 1),
        *(
            Example([("X", IMAGE), ("roi", f32()), ("scales", f32(1, 1, 2, 1.5))], {"mode": mode}, 1)
            for mode in ("nearest", "cubic")
        ),
    ],
    "GridSample": [Example([("X", IMAGE), ("grid", floats(1, 2, 2, 2))], {"mode": "nearest"}, 1)],
    "RoiAlign": [Example([("X", IMAGE), ("rois", f32(0, 0, 1, 1)[None]), ("batch_indices", i64(0))], {}, 1)],
    "TfIdfVectorizer": [
        Example(
            [("X", np.array(["1", "2"], object))],
            {"pool_strings": ["1"], "ngram_counts": [0], "ngram_indexes": [0], "mode": "TF"}
            | {"min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0},
            1,
        )
    ],
    **{f"Random{kind}": [Example([], {"shape": [3]}, 1)] for kind in ("Normal", "Uniform")},
    **{f"Random{kind}Like": [Example([("input", IMAGE)], {"dtype": 1}, 1)] for kind in ("Normal", "Uniform")},
}
"""For the versions and types that no small node test suits."""


@functools.cache
def examples():
    """For each operator, its small node tests, with the inputs under their names in the schema."""
    found = collections.defaultdict(list, {name: list(own) for name, own in OWN_EXAMPLES.items()})
    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    for case in cases:
        node, *others = case.model.graph.node
        if others or node.domain or node.op_type not in OPERATORS:
            continue
        feeds = {
            value.name: numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x
            for value, x in zip(case.model.graph.input, case.data_sets[0][0], strict=True)
        }
        if all(isinstance(x, np.ndarray | np.generic) and x.size < 5000 for x in feeds.values()):
            formal = onnx.defs.get_schema(node.op_type, case.model.opset_import[0].version).inputs
            inputs = [(formal[min(i, len(formal) - 1)].name, feeds.get(name)) for i, name in enumerate(node.input)]
            attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
            found[node.op_type].append(Example(inputs, attributes, len(node.output)))
    return found


def model_of(schema, example):
    """An input that was an attribute in this version becomes one again."""
    moved = {name.lower(): x for name, x in example.inputs[schema.max_input :] if x is not None}
    lists = (onnx.AttributeProto.INTS, onnx.AttributeProto.FLOATS)
    attributes = {
        name: x.tolist() if name not in schema.attributes or schema.attributes[name].type in lists else x.item()
        for name, x in moved.items()
    }
    inputs = [x for _, x in example.inputs[: schema.max_input]]
    opset = max(schema.since_version, OLDEST_OPSET)
    return node_model(schema.name, inputs, opset, outputs=example.outputs, **attributes | example.attributes)


def inferred_types(model):
    """None if the model is not valid."""
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = model.ir_version, {"": model.opset_import[0].version}
    try:
        onnx.checker.check_node(model.graph.node[0], context)
        graph = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True).graph
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return None
    return [output.type.tensor_type.elem_type for output in graph.output]


def outcome(schema, example):
    """The outputs' types and contents, or else the error's text."""
    try:
        outputs = interpret(*model_of(schema, example), seed=0).values()
    except isomorph.Error as error:
        return str(error)
    return [(x.dtype, x.shape, x.tolist() if x.dtype == object else x.tobytes()) for x in outputs]


def valid_examples(schema):
    for example in examples()[schema.name]:
        try:
            is_valid = inferred_types(model_of(schema, example)[0]) is not None
        except (TypeError, ValueError):  # No attribute can hold that input.
            continue
        if is_valid and isinstance(outcome(schema, example), list):
            yield example


def versions(op_type):
    """Each version in force since the oldest opset that is imported, with a few examples that suit it."""
    for schema in SCHEMAS[op_type]:
        if not schema.deprecated:
            few = list(itertools.islice(valid_examples(schema), 4))
            assert few, f"no example runs in version {schema.since_version}"
            yield schema, few
        if schema.since_version <= OLDEST_OPSET:
            return


def with_attribute(example, name, value):
    """None leaves it out."""
    return example._replace(attributes=example.attributes | {name: value})


@pytest.mark.parametrize("op_type", OPERATORS)
def test_every_attribute_is_known_and_has_its_default(op_type):
    for schema, few in versions(op_type):
        for name, attribute in schema.attributes.items():
            where = f"{name} in version {schema.since_version}"
            misfit = outcome(schema, with_attribute(few[0], name, helper.make_graph([], "misfit", [], [])))
            assert "unknown attribute" not in misfit or name in EXCLUSIVE.get(op_type, ()), where
            for example in few if attribute.default_value.name else ():
                stated = with_attribute(example, name, helper.get_attribute_value(attribute.default_value))
                assert outcome(schema, with_attribute(example, name, None)) == outcome(schema, stated), where


OLDER = [name for name in OPERATORS if SCHEMAS[name][-1].since_version < OLDEST_OPSET and name != "Reshape"]
"""Reshape's first version is imported, attributes and all: see test_onnx_early.py."""


@pytest.mark.parametrize("op_type", OLDER)
def test_an_attribute_that_went_before_the_oldest_opset_is_refused_by_name(op_type):
    *_, (oldest, few) = versions(op_type)
    for schema in (schema for schema in SCHEMAS[op_type] if schema.since_version < oldest.since_version):
        for name in schema.attributes.keys() - oldest.attributes.keys():
            model, feeds = model_of(oldest, with_attribute(few[0], name, 1))
            model.opset_import[0].version = schema.since_version
            with pytest.raises(isomorph.Error, match=f'unknown attribute "{name}"|{op_type} is supported from opset'):
                interpret(model, feeds)


def converted(x, element):
    if element == "string":
        return x.astype(str).astype(object)
    return x.astype(float).astype(helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, element.upper())))


@pytest.mark.parametrize("op_type", OPERATORS)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_every_listed_type_is_taken_and_gives_the_listed_type(op_type):
    seen = set()
    for schema, few in versions(op_type):
        for constraint in schema.type_constraints:
            names = {formal.name for formal in schema.inputs if formal.type_str == constraint.type_param_str}
            for element in (text[7:-1] for text in constraint.allowed_type_strs if text.startswith("tensor(")):
                key = (frozenset(names), element)
                if not names or key in seen or "complex" in element or (op_type, element) in MEANINGLESS_TYPES:
                    continue
                seen.add(key)
                assert_some_example_runs(schema, few, names, element)


def assert_some_example_runs(schema, few, names, element):
    """Another type may make nonsense of one example, such as a divisor that becomes zero."""
    errors = []
    for example in few:
        inputs = [(name, converted(x, element) if name in names and x is not None else x) for name, x in example.inputs]
        changed = example._replace(inputs=inputs)
        if (types := inferred_types(model_of(schema, changed)[0])) is None:
            continue
        outputs = outcome(schema, changed)
        if isinstance(outputs, list):
            for (dtype, _, _), wanted in zip(outputs, types, strict=True):
                assert wanted in (helper.np_dtype_to_tensor_dtype(dtype), onnx.TensorProto.UNDEFINED), element
            return
        errors.append(outputs)
    assert not errors, f"{element} for {names} in version {schema.since_version}"
