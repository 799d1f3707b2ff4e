"""`isomorph.ir` and `isomorph.transform`: building, comparing, rewriting and running programs from Python."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import isomorph
from graphs import assert_refused, build, run_python
from isomorph import _core, ir, transform
from isomorph.ir import op
from isomorph.testing import evaluate, forced_hash_collisions

VECTOR = ir.TensorType((3,))
X = np.array([1, -2, 3], np.float32)


def run(module, *arguments):
    """The compiled result, with which the interpreter must agree."""
    compiled, interpreted = isomorph.compile(module).call("main", *arguments), evaluate(module, *arguments)
    assert_allclose(compiled, interpreted, rtol=1e-5, atol=1e-6, strict=True)
    return compiled


def with_prelude(main):
    module = ir.Module()
    module.import_prelude()
    module["main"] = main(*module.get_type("List")[1:])
    return module


def constructor_arguments():
    x, y, t, tree = ir.Var("x", VECTOR), ir.Var("y"), ir.TypeVar("t"), ir.GlobalTypeVar("Tree")
    leaf, n, wildcard = ir.Constructor("Leaf", [t], tree), ir.Dim("n"), ir.PatternWildcard()
    relation = ir.TypeRelation(ir.EnvFunc("identity"), [t, t], 1)
    return {
        ir.TensorType: {"shape": (2, n, None), "dtype": "bfloat16"},
        ir.IndexType: {"value": n * 2},
        ir.TupleType: {"fields": [VECTOR, t]},
        ir.SequenceType: {"dtype": "float32", "element": VECTOR},
        ir.OptionalType: {"element": VECTOR},
        ir.MapType: {"key": "string", "value": "int64"},
        ir.ObjectType: {},
        ir.RefType: {"value": t},
        ir.TypeVar: {"name_hint": "s", "kind": ir.TypeKind.ShapeVar},
        ir.IncompleteType: {"kind": ir.TypeKind.BaseType},
        ir.EnvFunc: {"name": "broadcast"},
        ir.TypeRelation: {"func": relation.func, "args": [t, VECTOR], "num_inputs": 1, "attrs": {"a": 1}},
        ir.FuncType: {
            "arg_types": [t],
            "ret_type": VECTOR,
            "type_params": [t],
            "type_constraints": [relation],
            "symbols": [n],
        },
        ir.GlobalTypeVar: {"name_hint": "Tree", "kind": ir.TypeKind.AdtHandle},
        ir.TypeCall: {"func": tree, "args": [VECTOR]},
        ir.TypeData: {"header": tree, "type_vars": [t], "constructors": [leaf]},
        ir.Var: {"name_hint": "x", "type_annotation": VECTOR},
        ir.VarId: {"var": x},
        ir.GlobalVar: {"name_hint": "main"},
        ir.Op: {"name": "take"},
        ir.Constant: {"data": 1.5},
        ir.Call: {
            "op": y,
            "args": [x],
            "attrs": {"a": [1, 2.5, "b", None, True, {x: np.dtype("int8")}]},
            "type_args": [t],
        },
        ir.Tuple: {"fields": [x, y]},
        ir.TupleGetItem: {"tuple_value": y, "index": 4},
        ir.Binding: {"var": x, "value": y, "symbols": [n], "checked": True},
        ir.If: {"cond": x, "true_branch": y, "false_branch": leaf},
        ir.Loop: {"initial": [x], "carried": [y], "body": leaf, "symbols": [n]},
        ir.Function: {"params": [x], "body": y, "ret_type": t, "type_params": [t], "attrs": {"a": 1}, "symbols": [n]},
        ir.Closure: {"function": ir.GlobalVar("f"), "sizes": [n, 2], "captures": [x]},
        ir.RefCreate: {"value": x},
        ir.RefRead: {"ref": x},
        ir.RefWrite: {"ref": x, "value": y},
        ir.Constructor: {"name_hint": "Leaf", "inputs": [t], "belong_to": tree},
        ir.PatternWildcard: {},
        ir.PatternVar: {"var": x},
        ir.PatternConstructor: {"constructor": leaf, "patterns": [wildcard]},
        ir.PatternTuple: {"patterns": [wildcard]},
        ir.Clause: {"lhs": wildcard, "rhs": x},
        ir.Match: {"data": x, "clauses": [], "complete": False},
    }


def test_each_node_gives_back_its_arguments():
    table = constructor_arguments()
    for kind, arguments in table.items():
        node = kind(*arguments.values())
        assert {name: getattr(node, name) for name in arguments} == arguments
        assert type(ir.Tuple([node])[0]) is kind
        assert str(node)
    assert set(_core.node_kinds()) - {kind._kind for kind in table} == {"let", "module", "dict", "boxed"}


def test_nodes_are_immutable():
    data = X.copy()
    constant = ir.Constant(data)
    data[:] = 0
    assert_array_equal(constant.data.numpy(), X)
    assert not constant.data.flags.writeable
    with pytest.raises(AttributeError):
        VECTOR.shape = (4,)


def test_equals_is_structural_on_types_and_identity_on_expressions():
    x = ir.var("x", shape=(3,))
    total = x + x
    assert len({VECTOR, x.type_annotation, ir.TensorType([3], np.float32)}) == 1
    assert total.args == [x, x]
    assert total != x + x
    assert ir.structural_equal(total, x + x)
    assert total != VECTOR


def test_a_chain_of_lets_is_a_block():
    a, b, one = ir.Var("a"), ir.Var("b"), ir.const(1)
    block = ir.Let.block([ir.Binding(a, one), ir.Binding(b, a)], b)
    ir.assert_structural_equal(block, ir.Let(a, one, ir.Let(b, a, b)))
    assert (block.var, block.value, block.body.var, block.body.body) == (a, one, b, b)


def test_options_reach_equality_and_hash_alike():
    left, right = ([ir.var(name, shape=(3,)), {"w": ir.const(X * scale)}] for name, scale in [("a", 1), ("b", 2)])
    for options in [(False, False), (True, False), (False, True), (True, True)]:
        assert ir.structural_equal(left, right, *options) == all(options)
        assert (ir.structural_hash(left, *options) == ir.structural_hash(right, *options)) == all(options)


def test_a_mismatch_names_its_place():
    x = ir.Var("x")
    with pytest.raises(ValueError, match=r"fields\[1\]") as raised:
        ir.assert_structural_equal(ir.Tuple([x, ir.const(1)]), ir.Tuple([x, ir.const(2)]))
    assert isinstance(raised.value, isomorph.Error)
    assert "fields[1]" in raised.value.lhs_path


def test_a_hash_is_the_same_in_another_process():
    source = "ir.structural_hash(ir.Function([x := ir.var('x', shape=('n', 2))], x * ir.const(2.0)))"
    assert int(run_python("-c", f"from isomorph import ir; print({source})")) == eval(source)


def test_a_deep_term_needs_no_deep_stack():
    x = chain = ir.Var("x")
    for _ in range(30_000):
        chain = op.exp(chain)

    class ExpToLog(transform.Mutator):
        def visit_op(self, _):
            return op.get("log")

    assert str(ExpToLog().visit(chain)).count("log") == 30_000
    assert ir.free_vars(chain) == [x]


def test_an_imported_model_is_the_same_ir_and_its_text_parses_back():
    module = isomorph.from_onnx(build("(float[n, 3] x) => (float[n, 3] y) { a = Add(x, w) y = Softmax(a) }", w=X))
    ir.assert_structural_equal(ir.parse(str(module)), module)

    class RebuildCalls(transform.Mutator):
        def visit_call(self, call):
            return ir.Call(call.op, call.args, call.attrs)

    ir.assert_structural_equal(RebuildCalls()(module), module)


def test_modules_are_edited_by_name_and_copies_stay_apart():
    x = ir.Var("x", VECTOR)
    module = ir.Module.from_expr(x + x)
    duplicate = copy.deepcopy(module)
    module[ir.GlobalVar("other")] = module["main"]
    assert ("other" in module, "other" in duplicate) == (True, False)
    assert [name.name_hint for name in module.functions] == ["main", "other"]
    with pytest.raises(KeyError, match="absent"):
        module["absent"]


M, K = np.arange(6, dtype=np.float32).reshape(2, 3), np.ones((1, 1, 2, 2), np.float32)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (lambda m: (m + ir.const(X)) * m - m / ir.const(2.0), (M + X) * M - M / 2),
        (lambda m: op.matmul(m, ir.const(X)), M @ X),
        (lambda m: op.matmul(op.permute_dims(m), m), M.T @ M),
        (lambda m: op.reshape(m, (-1, "n")), M.reshape(3, 2)),
        (lambda m: op.concat([m, -m], axis=-1), np.concatenate([M, -M], -1)),
        (lambda m: op.sum(m), M.sum()),
        (lambda m: op.sum(m, axis=()), M),
        (lambda m: op.sum(m, -1, keepdims=True), M.sum(-1, keepdims=True)),
        (lambda m: op.astype(op.less(m, ir.const(2.0)), "int8"), (M < 2).astype(np.int8)),
        (lambda m: op.relu(m - ir.const(2.0)), np.maximum(M - 2, 0)),
        (lambda m: op.softmax(m, 0), np.exp(M) / np.exp(M).sum(0)),
        (
            lambda m: op.conv2d(op.reshape(m, (1, 1, "n", 3)), ir.const(K), padding=(0, 1)),
            np.float32([[[[3, 8, 12, 7]]]]),
        ),
    ],
)
def test_operators_follow_numpy(formula, expected):
    module = ir.Module.from_expr(formula(ir.var("m", shape=("n", 3))))
    assert_allclose(run(module, M), expected, rtol=1e-5, strict=True)


def test_a_module_runs_by_its_parameters_names():
    a, b = ir.var("a", shape=("n",)), ir.var("b", shape=("n",))
    model = isomorph.compile(ir.Module.from_expr(ir.Tuple([a + b, a * b])))
    assert [value[:3] for value in model.inputs] == [("a", np.float32, ("n",)), ("b", np.float32, ("n",))]
    assert_array_equal(list(model.run({"a": X, "b": X}).values()), [X + X, X * X])
    assert_refused(lambda: model.run({"a": X, "b": X[:2]}))
    assert_refused(lambda: model.call("main", X))
    assert_refused(lambda: model.call("main", X, X.astype(np.int8)))
    assert_refused(lambda: model.call("absent"), "absent")


def test_a_closure_counts_in_a_reference():
    x, scope = ir.Var("x", VECTOR), ir.ScopeBuilder()
    total = scope.let("total", ir.RefCreate(x))
    step = scope.let("step", ir.Function([], ir.RefWrite(total, ir.RefRead(total) + x)))
    scope.let("first", step())
    scope.let("second", step())
    scope.ret(ir.RefRead(total))
    assert_array_equal(run(ir.Module({"main": ir.Function([x], scope.get())}), X), X * 3)


def test_recursion_with_branches():
    n, scope = ir.var("n", "int32"), ir.ScopeBuilder()
    with scope.if_scope(op.equal(n, ir.const(0))):
        scope.ret(ir.const(1))
    with scope.else_scope():
        scope.ret(n * ir.GlobalVar("main")(n - ir.const(1)))
    assert run(ir.Module({"main": ir.Function([n], scope.get())}), np.int32(5)) == 120


def test_a_list_comes_out_and_goes_back_in():
    x, item, total = ir.Var("x", VECTOR), ir.Var("item"), ir.Var("total")
    module = with_prelude(lambda cons, nil: ir.Function([x], cons(x, cons(x * x, nil()))))
    items = ir.Var("items", module.get_type("List")[0](VECTOR))
    module["sum"] = ir.Function(
        [items], ir.GlobalVar("foldl")(ir.Function([total, item], total + item), ir.const(X), items)
    )
    model = isomorph.compile(module)
    pair = model.call("main", X)
    assert (pair.kind, pair.tag, pair.fields[1].fields[1].tag) == ("data", 0, 1)
    assert_array_equal(pair.fields[0], X)
    assert_array_equal(model.call("sum", pair), X + X + X * X)


def test_a_result_does_not_change_with_the_array_that_was_passed():
    x, data = ir.Var("x", VECTOR), X.copy()
    model = isomorph.compile(with_prelude(lambda cons, nil: ir.Function([x], cons(x, nil()))))
    results = model.call("main", data), model.run({"x": data})["output"]
    data[:] = 0
    assert_array_equal([result.fields[0] for result in results], [X, X])


def test_unmatched_cases():
    module = with_prelude(lambda _, nil: ir.Function([], nil()))
    _, cons, nil = module.get_type("List")
    match = ir.Match(nil(), [ir.Clause(ir.PatternConstructor(nil), ir.const(0))])
    assert [pattern.constructor for pattern in ir.unmatched_cases(match, module)] == [cons]


def test_types_are_inferred():
    x, n = ir.var("x", shape=("n", 1)), ir.symbol("n")
    assert op.concat([x + ir.const(X)] * 2).checked_type == ir.TensorType((2 * n, 3))
    assert transform.infer_types(ir.Module.from_expr(op.sum(x)))["main"].ret_type == ir.TensorType(())
    typed = transform.infer_types(with_prelude(lambda cons, nil: ir.Function([x], cons(x, nil()))))
    assert typed["main"].checked_type == ir.infer_type(ir.GlobalVar("main"), typed)
    assert_refused(lambda: (x + ir.const(1)).checked_type, "f32", "i32")


class CountOperators(transform.Visitor):
    def __init__(self, module):
        self.names = []
        self.visit(module)

    def visit_call(self, call):
        self.names += [call.op.name] if isinstance(call.op, ir.Op) else []


def test_built_in_passes():
    x, two = ir.Var("x", VECTOR), ir.const(2.0)
    module = ir.Module.from_expr(ir.Let(ir.Var("unused"), op.log(x), op.exp(x) * op.exp(x) + (two - two)))
    for step, left in [
        (transform.remove_dead_code, "add exp exp multiply subtract"),
        (transform.merge_common_subexpressions, "add exp multiply subtract"),
        (transform.fold_constants, "add exp multiply"),
    ]:
        module = step(module)
        assert sorted(CountOperators(module).names) == left.split()


def test_equal_lambdas_are_lifted_once():
    x, a, b = (ir.Var(name, VECTOR) for name in "xab")
    module = ir.Module.from_expr(ir.Tuple([ir.Function([a], a * x), ir.Function([b], b * x)]))
    assert len(transform.lift_lambdas(module).functions) == 2


def test_fused_functions_stay_apart_when_their_hashes_collide():
    x, w = ir.var("x", shape=(4, 4)), ir.var("w", shape=(4, 4))
    module = ir.Module.from_expr(op.matmul(op.exp(op.matmul(op.exp(op.matmul(x, w)), w)), w))
    functions = ir.extract_fused_functions(module)
    assert [ir.structural_hash(function) for function in functions.values()] == list(functions)
    assert len(functions) == 2
    with forced_hash_collisions():
        first, second = ir.extract_fused_functions(module)
    assert second == first + 1


class CancelLogOfExp(transform.Mutator):
    def visit_call(self, call):
        inner = self.value_of(call.args[0]) if call.op == op.get("log") else None
        return inner.args[0] if isinstance(inner, ir.Call) and inner.op == op.get("exp") else None


def test_a_python_pass_joins_the_pipeline_and_is_never_skipped_by_the_cache():
    graph, feeds = build("(float[1] x) => (float[1] y) { e = Exp(x) y = Log(e) }"), {"x": [1000]}
    for passes, expected in [([], np.inf), ([CancelLogOfExp()], 1000), ([], np.inf)]:
        assert isomorph.compile(graph, passes=passes).run(feeds)["y"] == expected


def test_a_faulty_pass_is_an_error():
    graph = build("(float[1] x) => (float[1] y) { y = Exp(x) }")
    with pytest.raises(ZeroDivisionError):
        isomorph.compile(graph, passes=[lambda _: 1 / 0])
    unbound = ir.Module({"main": ir.Function([], ir.Var("stray", VECTOR))})
    assert_refused(lambda: isomorph.compile(graph, passes=[lambda _: unbound]), "stray")
    assert_refused(lambda: isomorph.compile(graph, passes=[lambda _: ir.Module()]), "main")
    two_results = ir.Module({"main": ir.Function([x := ir.var("x", shape=(1,))], ir.Tuple([x, x]))})
    assert_refused(lambda: isomorph.compile(graph, passes=[lambda _: two_results]), "main")


def holding_itself():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: ir.Tuple([1]),
        lambda: ir.Tuple([None]),
        lambda: ir.Function([1], ir.const(1)),
        lambda: ir.Var("x", object()),
        lambda: ir.TensorType((-2,)),
        lambda: ir.TensorType((2**70,)),
        lambda: ir.TensorType((2,), "float33"),
        lambda: ir.TypeVar("t", 3),
        lambda: ir.const(1j),
        lambda: op.get("wobble"),
        lambda: ir.ScopeBuilder().get(),
        lambda: ir.parse("def"),
        lambda: ir.unmatched_cases(ir.Var("x")),
        lambda: transform.normalize(ir.Var("x")),
        lambda: isomorph.compile(ir.Var("x")),
        lambda: isomorph.compile(ir.Module({"main": ir.const(1)})),
        lambda: isomorph.compile(ir.Module({"main": ir.Function([], None)})),
        lambda: isomorph.compile(ir.Module.from_expr(ir.Call(None, []))),
        lambda: isomorph.compile(ir.Module.from_expr(ir.Let(ir.const(1), ir.const(1), ir.const(1)))),
        lambda: isomorph.compile(ir.Module.from_expr(ir.Tuple([VECTOR]))),
        lambda: isomorph.compile(ir.Module.from_expr(ir.GlobalVar("absent")())),
        lambda: isomorph.compile(ir.Module.from_expr(op.get("add")(ir.const(1)))),
        lambda: isomorph.compile(ir.Module.from_expr(op.reshape(ir.const(X), (-1, -1)))),
        lambda: isomorph.compile(ir.Module.from_expr(op.permute_dims(ir.const(M), [0]))),
        lambda: isomorph.compile(ir.Module.from_expr(op.conv2d(ir.const(K), ir.const(K), strides=0))),
    ],
)
def test_misuse_is_an_error(mistake):
    assert_refused(mistake)


def test_a_list_that_holds_itself_is_an_error():
    with pytest.raises(RecursionError):
        ir.structural_hash(holding_itself())
