"""Type inference, and the normal form that it leads to."""

import random

import numpy as np
import pytest

import isomorph
from graphs import assert_refused
from isomorph import ir, transform
from isomorph.ir import op
from isomorph.testing import evaluate
from terms import build, parse, random_plan

X = np.float32([1, -2, 3])


def program(params, body):
    return parse(f"def twice(x: f32[k]) {{ return concat(x, x, axis=0) }}\ndef main({params}) {{ {body} }}")


@pytest.mark.parametrize(
    ("params", "body", "expected"),
    [
        ("x: f32[n, 1], y: f32[3]", "return less(x, y)", "bool[n, 3]"),
        ("x: f32[n], y: f32[3]", "return add(x, y)", "f32[3]"),
        ("x: f32[b, n, 4], y: f32[m, 2]", "return matmul(x, y)", "f32[b, n, 2]"),
        ("x: f32[n]", "return (@twice(@twice(x)), @twice(f32[1]{0}))", "(f32[4 * n], f32[2])"),
        ("x: f32[n]", "return (@id(x), @id(Some(i8(1))))", "(f32[n], Option[i8[]])"),
        ("x: f32[n]", "return @map(@twice, Cons(x, Nil()))", "List[f32[2 * n]]"),
        ("x: f32[2]", "return @map(Some, Cons(x, Nil()))", "List[Option[f32[2]]]"),
        ("x: f32[2]", "return @foldl(fn(a, b) { return add(a, b) }, x, Cons(f32(1), Nil()))", "f32[2]"),
        ("x: f32[2]", "return @compose(fn(p) { return p.1 }, fn(v) { return (v, less(v, v)) })(x)", "bool[2]"),
        ("x: f32[2]", "r = ref(Nil()) done = write(r, Cons(x, read(r))) return r", "ref[List[f32[2]]]"),
        (
            "x: f32[n]",
            "return fn[T](t: T, y: f32[m]) { return (t, x, y) }",
            "fn[T]<m>(T, f32[m]) -> (T, f32[n], f32[m])",
        ),
        ("c: bool[], x: f32[n, 2], y: f32[m, 2]", "return if c { return x } else { return y }", "f32[?, 2]"),
        ("x: object", "checked<m> y: f32[m, 2] = x return (y, Some(y))", "(f32[?, 2], Option[f32[?, 2]])"),
        ("x: f32[2], y: f32[3]", "return Cons(x, Cons(y, Nil[f32[?]]()))", "List[f32[?]]"),
        ("c: bool[], x: f32[n]", "return if c { return x } else { return exp(@main(c, x)) }", "f32[n]"),
        ("c: bool[]", "go = fn(b) { return if b { return i8(1) } else { return go(b) } } return go(c)", "i8[]"),
        ("x: f32[2]", "y: ?t = exp(x) z: (?t, ?u) = (y, Some(y)) return z", "(f32[2], Option[f32[2]])"),
        ("x: f32[1]", "return (loop (bool(false), x) as (c, v: f32[?]) { return (c, @twice(v)) })", "(bool[], f32[?])"),
        (
            "f: fn[A, B, C](A, B) where [broadcast(A, B -> C)] -> C, x: f32[n, 1]",
            "return f(x, f32[2]{0, 0})",
            "f32[n, 2]",
        ),
        ("f: fn[A, B](A) where [identity(A -> B)] -> B, x: i8[n]", "return abs(f(x))", "i8[n]"),
    ],
)
def test_the_type_is_inferred(params, body, expected):
    typed = transform.infer_types(program(params, body))
    assert str(typed["main"].ret_type) == expected
    ir.assert_structural_equal(transform.infer_types(typed), typed)
    normal = transform.normalize(typed)
    ir.assert_structural_equal(transform.normalize(transform.normalize(normal)), transform.normalize(normal))


@pytest.mark.parametrize(
    ("params", "body", "words"),
    [
        ("x: f32[2], y: f32[3]", "z = add(x, y) return z", ["z = add(f32[2], f32[3])", "broadcast"]),
        ("x: f32[2], y: i8[2]", "return add(x, y)", ["add(f32[2], i8[2])"]),
        ("x: f32[2]", "return exp(x, axis=1)", ['no attribute "axis"']),
        ("x: f32[2]", "return transpose(x)", ["`axes` is missing"]),
        ("x: f32[2]", "return reshape(x, shape=[?])", ["unknown size"]),
        ("x: f32[2]", "return slice(x, starts=[1], steps=[1], shape=[2])", ["slice(f32[2])", "outside"]),
        ("x: f32[2]", "return @twice(x, x)", ["takes 1 arguments, but has 2"]),
        ("x: f32[2, 2]", "return @twice(x)", ["@twice(f32[2, 2])", "expected f32[?], but found f32[2, 2]"]),
        ("x: f32[2]", "return x(x)", ["f32[2] is called"]),
        ("x: f32[2]", "return (x,).1", ["has no field 1"]),
        ("x: f32[2]", "y: f32[3] = x return y", ["binding of y", "expected f32[3], but found f32[2]"]),
        ("x: f32[2]", "checked y: i8[2] = x return y", ["expected i8[2]"]),
        ("x: f32[2]", "return if x { return x } else { return x }", ["expected bool[]"]),
        ("c: bool[], x: f32[2]", "return if c { return x } else { return c }", ["f32[2], but another gives bool[]"]),
        ("x: f32[n], y: f32[m]", "return Cons(x, Cons(y, Nil()))", ["expected f32[m], but found f32[n]"]),
        ("x: f32[n], y: f32[m]", "return write(ref(x), y)", ["expected f32[n], but found f32[m]"]),
        ("x: object", "checked<m> y: f32[m] = x return ref(y)", ["leaves the block"]),
        ("x: object", "return exp(x)", ["not a tensor"]),
        ("x: f32[2]", "return fn[T](t: T) { return exp(t) }", ["exp(T)"]),
        ("x: f32[2]", "return fn[T](t: T) -> T { return x }", ["expected T, but found f32[2]"]),
        ("x", "return exp(x)", ["annotate"]),
        ("x: f32[2]", "return fn(f) { return f(f) }", ["contain itself"]),
        ("x: f32[2]", "return @map(exp, Nil())", ["wrap it in a function"]),
        ("x: List", "return x", ["takes 1 type arguments"]),
        ("x: Lust[()]", "return x", ["no data type Lust"]),
        ("x: f32[2 * n]", "return x", ['"n" has no dimension']),
        ("x: f32[2]", "return @id[(), ()](x)", ["2 type arguments"]),
        ("x: f32[2]", "return @absent(x)", ["no function @absent"]),
        ("x: f32[2]", "return match x { Nil() => { return x } }", ["expected List["]),
        ("x: List[()]", "return match x { Cons(a) => { return a } }", ["has 2 fields"]),
        (
            "x: List[()]",
            "return match x { Cons(_, Nil()) => { return x } }",
            ["List.Cons(_, List.Cons(_, _)), List.Nil()"],
        ),
        (
            "f: fn[A, C](A, A) where [broadcast(A, i8[2] -> C)] -> C, x: f32[2]",
            "return f(x, x)",
            ["broadcast together"],
        ),
        ("x: f32[2]", "r = #1=ref(x) return fn() { return #1 }", ["shared by two functions"]),
    ],
)
def test_an_ill_typed_program_is_a_clear_error(params, body, words):
    assert_refused(lambda: transform.normalize(program(params, body)), "@main", *words)


@pytest.mark.parametrize(
    "body",
    [
        "return add(x, y)",
        "z: f32[n] = y return z",
        "return reshape(y, shape=[n])",
        "return slice(y, starts=[0], steps=[1], shape=[n])",
        "return broadcast_to(y, shape=[n])",
        "return (fn(a: f32[k], b: f32[k]) { return add(a, b) })(x, y)",
        "return (fn() -> f32[n] { return y })()",
        "return @map(fn(a: f32[n]) { return add(a, x) }, Cons(y, Nil()))",
        "return matmul(reshape(x, shape=[1, n]), reshape(y, shape=[m, 1]))",
    ],
)
def test_sizes_that_may_differ_are_checked_at_run_time(body):
    module = program("x: f32[n], y: f32[m]", body)
    model = isomorph.compile(module)
    for run in (lambda *arguments: model.call("main", *arguments), lambda *arguments: evaluate(module, *arguments)):
        run(X, X)
        assert_refused(lambda run=run: run(X, X[:2]))


def test_a_list_of_tensors_of_many_sizes():
    body = """total = fn(sum: f32[], item: f32[?]) { return add(sum, $operator("sum")(item, axis=[], keepdims=false)) }
    items = Cons(x, Cons(@twice(x), Nil[f32[?]]()))
    return (@foldl(total, f32(0), items), partial match items { Cons(_, Cons(y, _)) => { return negate(y) } })"""
    module = program("x: f32[n]", body)
    for result in (isomorph.compile(module).call("main", X), evaluate(module, X)):
        np.testing.assert_equal(result, (6, -np.tile(X, 2)))


def test_an_inner_function_may_bind_the_same_symbol_again():
    x, y = ir.var("x", shape=("n",)), ir.var("y", shape=("n",))
    inner = ir.Function([y], op.concat([x, y]))
    module = ir.Module.from_expr(inner(op.concat([x, x])))
    assert transform.infer_types(module)["main"].ret_type == ir.TensorType((3 * ir.symbol("n"),))
    np.testing.assert_equal(isomorph.compile(module).call("main", X), np.tile(X, 3))


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        ([], ["_"]),
        (["x"], []),
        (["Nil()", "Cons(_, _)"], []),
        (["Cons(Some(_), _)"], ["List.Cons(Option.None(), _)", "List.Nil()"]),
        (["(Nil(), _)", "(_, Nil())"], ["(List.Cons(_, _), List.Cons(_, _))"]),
    ],
)
def test_unmatched_cases(patterns, expected):
    module = program("v", "return match v {" + " ".join(f"{pattern} => {{ return v }}" for pattern in patterns) + "}")
    assert [str(case) for case in ir.unmatched_cases(module["main"].body.result, module)] == expected


def tangled_program(rng, variables):
    """Arithmetic whose nodes are shared across branches, functions and new bindings of the same variables."""
    pool = list(variables)
    for _ in range(12):
        a, b, c, var = rng.choice(pool[-2:]), rng.choice(pool), rng.choice(pool), rng.choice(variables)
        choices = [a - b, b + a, ir.If(op.less(b, c), a, b), ir.Let(var, b, a), ir.Function([var], a)(b)]
        pool.append(rng.choice(choices))
    return ir.Function(variables, pool[-1])


def meaning(term, scope):
    if isinstance(term, ir.Var):
        return scope[term]
    if isinstance(term, ir.Let):
        return meaning(term.body, scope | {term.var: meaning(term.value, scope)})
    if isinstance(term, ir.If):
        return meaning(term.true_branch if meaning(term.cond, scope) else term.false_branch, scope)
    args = [meaning(arg, scope) for arg in term.args]
    if isinstance(term.op, ir.Function):
        return meaning(term.op.body, scope | dict(zip(term.op.params, args, strict=True)))
    return getattr(np, term.op.name)(*args)


def test_normal_form_and_the_passes_keep_a_programs_meaning():
    variables = [ir.var(name, "int64") for name in "xyz"]
    for seed in range(200):
        function = tangled_program(random.Random(seed), variables)
        arguments = np.random.default_rng(seed).integers(-99, 99, 3)
        module = ir.Module({"main": function})
        cleaned = transform.lift_lambdas(transform.remove_dead_code(transform.merge_common_subexpressions(module)))
        expected = meaning(function.body, dict(zip(variables, arguments, strict=True)))
        assert evaluate(module, *arguments) == evaluate(cleaned, *arguments) == expected, seed


def test_nonsense_is_an_error_and_never_a_crash():
    refused = 0
    for seed in range(300):
        for function in build(random_plan(seed)).functions.values():
            try:
                transform.normalize(ir.Module({"main": function}))
            except isomorph.Error as error:
                assert error.code != "internal", (seed, str(error))
                refused += 1
    assert refused > 100


def test_deep_programs_need_no_stack():
    x, one = ir.var("x", "int64"), ir.const(np.int64(1))
    body = x
    for depth in range(20_000):
        body = ir.If(op.less(x, one), body, x) if depth % 2 else body + one
    module = transform.remove_dead_code(transform.merge_common_subexpressions(ir.Module.from_expr(body)))
    assert evaluate(module, np.int64(0)) == 10_000


def test_a_huge_type_is_an_error():
    for grow in (lambda value: [value], lambda value: [value, value]):
        value = ir.const(1)
        for _ in range(1000):
            value = ir.Tuple(grow(value))
        assert assert_refused(lambda value=value: value.checked_type).code == "limit"
