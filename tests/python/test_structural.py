"""The ten laws of structural identity in docs/ir.md, each by examples and on seeded random terms."""

import itertools
import random
import re
from pathlib import Path

import numpy as np
import pytest

from graphs import assert_refused, run_python
from isomorph import _core, ir
from isomorph.ir import op
from isomorph.testing import forced_hash_collisions
from terms import DTYPES, Plan, Size, build, parts, random_plan

SEEDS = range(150)
F, ONE = ir.GlobalVar("f"), ir.const(1)


def same(left, right, *options, **named):
    """The verdict, on which both directions, the hashes and the mismatch report must agree."""
    verdict = ir.structural_equal(left, right, *options, **named)
    assert ir.structural_equal(right, left, *options, **named) == verdict
    assert (ir.structural_hash(left, *options, **named) == ir.structural_hash(right, *options, **named)) == verdict
    assert (mismatch(left, right, *options, **named) is None) == verdict
    return verdict


def mismatch(left, right, *options, **named):
    try:
        ir.assert_structural_equal(left, right, *options, **named)
    except ir.MismatchError as error:
        return error
    return None


def module(text):
    return ir.parse("isomorph 1\n" + text)


# 1. An equivalence, with which the hash agrees.


def test_nans_equal_themselves():
    payload = np.array([0x7FC00001], np.uint32).view(np.float32)
    assert same(ir.const(payload), ir.const(payload.copy()))
    assert not same(ir.const(payload), ir.const(np.float32([np.nan])))
    assert same(ir.Call(F, [], {"a": np.nan}), ir.Call(F, [], {"a": -np.nan}))


def test_leaves_carry_their_type():
    values = [1, 1.0, True, "1", [1], 0, 0.0, -0.0, False, None, [], np.dtype("int8"), "int8"]
    for (i, a), (j, b) in itertools.product(enumerate(values), repeat=2):
        assert same(ir.Call(F, [], {"a": a}), ir.Call(F, [], {"a": b})) == (i == j), (a, b)


def test_small_types_hash_apart():
    shapes = list(itertools.product(range(1, 17), repeat=4))
    assert len({ir.structural_hash(ir.TensorType(shape)) for shape in shapes}) == len(shapes) == 65536


def test_equality_sorts_random_terms_into_their_classes():
    terms = [(seed, build(random_plan(seed), style)) for seed in range(12) for style in range(3)]
    for (first, left), (second, right) in itertools.product(terms, repeat=2):
        assert same(left, right) == (first == second)


# 2. Bound names do not count; all else does.


def test_renaming_keeps_equality():
    for seed in SEEDS:
        plan = random_plan(seed)
        assert same(build(plan, 1), build(plan, 2)), seed


def changes(plan, name, value):
    """Values for one field that differ from `value`."""
    extra = Plan("tuple_type", fields=[])
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, str):
        return ["subtract" if name == "def" else value + "'"]
    if isinstance(value, np.dtype):
        return [DTYPES[DTYPES.index(value) - 1]]
    if isinstance(value, np.ndarray):
        flipped = value.copy().reshape(-1)
        flipped.view(np.uint8)[:1] ^= 1
        return [value[None], *([flipped.reshape(value.shape)] if value.size else [])]
    if name == "kind":
        return [4]
    if name in ("attrs", "functions", "types"):
        return [[*value, ("extra", extra)], *([[(value[0][0] + "'", value[0][1]), *value[1:]]] if value else [])]
    if plan.kind == "dict":
        return [["other", *value[1:]]]
    if name in ("clauses", "bindings"):
        return [value + value[:1]] if value else []
    if isinstance(value, list):
        return [[*value, 7 if name in ("shape", "sizes", "symbols") else extra]]
    if plan.kind == "var_id":
        return [Plan("var", name="", type=None)]
    if isinstance(value, Plan) or value is None:
        return [Plan("ref_type", value=value)]
    return [Size(lambda a, b: a + b, value, 1)]


def is_ignored(plan, name, whole):
    if plan.kind == "constructor" and name == "fields":
        return plan not in dict(whole.fields["types"]).popitem()[1].fields["constructors"]
    is_implied = name == "checked" and plan.fields["symbols"]
    return is_implied or (plan.kind, name) in {("var", "name"), ("type_var", "name"), ("call", "origin")}


def test_a_change_to_any_one_field_breaks_equality():
    tried = {}
    for seed in SEEDS:
        whole = random_plan(seed)
        before = build(whole)
        for plan in [part for part in parts(whole) if isinstance(part, Plan)]:
            for name, value in list(plan.fields.items()):
                count = tried[plan.kind, name] = tried.get((plan.kind, name), 0) + 1
                for changed in changes(plan, name, value) if count <= 12 else []:
                    plan.fields[name] = changed
                    assert same(before, build(whole)) == bool(is_ignored(plan, name, whole)), (seed, plan.kind, name)
                plan.fields[name] = value
    without_fields = {"pattern_wildcard", "object_type"}
    assert set(_core.node_kinds()) - {kind for kind, _ in tried} == without_fields | {"incomplete_type"}


def test_free_variables_match_by_identity_or_one_to_one():
    vector, matrix = ir.TensorType((2,)), ir.TensorType((2, 2))
    a, b, c, wide = ir.Var("a", vector), ir.Var("b", vector), ir.Var("a", vector), ir.Var("a", matrix)
    assert not same(a, c)
    assert same(a - b, b - c, map_free_vars=True)
    assert not same(a - a, a - b, map_free_vars=True)
    assert not same(a, wide, map_free_vars=True)
    assert not same(ir.Function([], a), ir.Function([], c))
    assert same(ir.Function([], a), ir.Function([], c), map_free_vars=True)
    for make in (ir.IncompleteType, lambda kind: ir.TypeVar("t", kind)):
        assert not same(make(0), make(0))
        assert same(make(0), make(0), map_free_vars=True)
        assert not same(make(0), make(1), map_free_vars=True)


def test_order_counts():
    a, b = ir.Var("a"), ir.Var("b")
    relations = [ir.TypeRelation(ir.EnvFunc(name), [], 0) for name in ("identity", "broadcast")]
    clauses = [ir.Clause(ir.PatternWildcard(), value) for value in (a, b)]
    for make, items in [
        (lambda items: ir.Function(items, a), [a, b]),
        (ir.Tuple, [a, b]),
        (lambda items: ir.Let.block(items, a), [ir.Binding(a, ONE), ir.Binding(b, ONE)]),
        (lambda items: ir.Match(a, items), clauses),
        (lambda items: ir.FuncType([], ir.ObjectType(), [], items), relations),
    ]:
        assert not same(make(items), make(items[::-1]))


@pytest.mark.parametrize("size", ["n * 2 + m", "n * m - m", "min(n, m)", "max(m + 1, n) / 2", "select(n == m, n, 3)"])
def test_arithmetic_does_not_depend_on_the_age_of_symbols(size):
    def functions(order):
        outer = module(f"def f<{order}>(x: f32[n, m]) {{ return fn(y: f32[{size}]) {{ return (x, y) }} }}")["f"]
        return outer.replace(symbols=outer.params[0].type_annotation.shape)

    assert same(functions("n, m"), functions("m, n"))
    assert same(functions("n, m").body, functions("m, n").body, map_free_vars=True)


def test_random_open_terms_pair_up():
    for seed in SEEDS:
        body = dict(random_plan(seed).fields["functions"])["main"].fields["body"]
        assert same(build(body, 1), build(body, 2), map_free_vars=True), seed


def test_free_symbols_pair_up_whatever_their_age():
    a, b, c, d = (ir.Dim(name) for name in "abcd")
    for shape in [lambda n, m: (n * 2 + m,), lambda n, m: (n + m, n), lambda n, m: (n * m, n + m * 3)]:
        assert same(ir.TensorType(shape(a, b)), ir.TensorType(shape(d, c)), map_free_vars=True)
    assert not same(ir.TensorType((a + b, a)), ir.TensorType((c + d, c + d)), map_free_vars=True)


# 3 and 4. Scopes end, and only the sharing of computations counts.


def test_a_binding_ends_with_its_scope():
    x, y = ir.Var("x"), ir.Var("y")
    assert not same(ir.Tuple([ir.Let(x, ONE, x), x]), ir.Tuple([ir.Let(y, ONE, y), y]))
    assert same(ir.Tuple([ir.Let(x, ONE, x), x]), ir.Tuple([ir.Let(y, ONE, y), x]))
    assert same(ir.Let(x, ONE, ir.Let(x, F(x), x)), ir.Let(x, ONE, ir.Let(y, F(x), y)))


def test_one_function_used_twice_equals_two_copies():
    captured = ir.Var("captured")

    def local():
        return ir.Function([x := ir.Var("x")], (twice := x + captured) * twice)

    def both(first, second):
        return ir.Module({"a": ir.Function([captured], first(ONE)), "b": ir.Function([captured], second(first(ONE)))})

    shared = local()
    assert same(both(shared, shared), both(local(), local()))


def test_modules_are_equal_exactly_when_their_definitions_are():
    functions = [build(random_plan(seed), style)["main"] for seed in range(3) for style in range(2)]
    for a, b, c, d in itertools.product(functions, repeat=4):
        expected = ir.structural_equal(a, c) and ir.structural_equal(b, d)
        assert ir.structural_equal(ir.Module({"f": a, "g": b}), ir.Module({"g": d, "f": c})) == expected


def test_sharing_of_computations_counts_and_that_of_values_does_not():
    x = ir.Var("x")
    twice = x + x
    assert not same(twice + twice, (x + x) + (x + x))
    assert not same(op.exp(op.exp(twice + twice)), op.exp(op.exp((x + x) + (x + x))))
    assert not same(ir.If(x, twice, twice), ir.If(x, x + x, x + x))
    for make in (lambda: ir.const([1, 2]), lambda: ir.Tuple([twice]), lambda: ir.TensorType((2,)), lambda: x[0]):
        assert same(ir.Tuple([make()] * 2), ir.Tuple([make(), make()]))


def tangled_term(rng, variables, size):
    """A small term whose few variables are bound again and again, around shared nodes."""
    pool = list(variables)
    for _ in range(size):
        a, b, var = rng.choice(pool[-3:]), rng.choice(pool), rng.choice(variables)
        pool.append(rng.choice([F(a, b), F(b, a), F(a), ir.Tuple([a, b]), ir.Let(var, b, a), ir.Function([var], a)]))
    return ir.Function(variables, pool[-1])


def untangled(term, scope, done):
    """The definition, taken literally: a copy with one node for each occurrence and one variable for each binding."""
    if isinstance(term, ir.Var):
        return scope[term]
    if isinstance(term, ir.Function):
        inner = scope | {param: ir.Var("p") for param in term.params}
        return ir.Function([inner[param] for param in term.params], untangled(term.body, inner, {}))
    occurrence = (term, *(scope[var] for var in sorted(uses(term), key=hash)))
    if occurrence not in done and isinstance(term, ir.Let):
        inner = scope | {term.var: ir.Var("v")}
        value = untangled(term.value, inner if isinstance(term.value, ir.Function) else scope, done)
        done[occurrence] = ir.Let(inner[term.var], value, untangled(term.body, inner, done))
    elif occurrence not in done:
        items = [untangled(item, scope, done) for item in (term.args if isinstance(term, ir.Call) else term.fields)]
        done[occurrence] = F(*items) if isinstance(term, ir.Call) else ir.Tuple(items)
    return done[occurrence]


def uses(term):
    if isinstance(term, ir.Var):
        return {term}
    if isinstance(term, ir.Function):
        return uses(term.body) - set(term.params)
    if isinstance(term, ir.Let):
        value = uses(term.value) - ({term.var} if isinstance(term.value, ir.Function) else set())
        return value | (uses(term.body) - {term.var})
    return set().union(*map(uses, term.args if isinstance(term, ir.Call) else term.fields))


def test_sharing_under_rebinding_follows_the_definition():
    variables = [ir.Var(name) for name in "xyz"]
    for seed in range(1500):
        term = tangled_term(random.Random(seed), variables, 4 + seed % 9)
        assert same(term, untangled(term, {}, {})), seed
        assert same(term, ir.parse(str(ir.Module({"f": term})))["f"]), seed
        assert set(ir.free_vars(term.body)) == uses(term.body), seed


def test_exponentially_many_occurrences_are_an_error():
    variables = [ir.Var("x") for _ in range(40)]
    term = F(*variables)
    for var in variables:
        term = F(ir.Let(var, ONE, term), ir.Let(var, F(), term))
    assert assert_refused(lambda: ir.structural_hash(term), "variable of its own").code == "limit"
    assert assert_refused(lambda: str(term)).code == "limit"


# 5 and 6. Tensor content counts, and no digest is trusted.


def test_one_bit_of_a_tensor_counts_unless_content_is_skipped():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        weights = rng.standard_normal(rng.integers(1, 40, 2)).astype(np.float32)
        other = weights.copy()
        other.view(np.uint32).flat[rng.integers(other.size)] ^= 1 << int(rng.integers(32))
        left, right = (F(ir.const(weights), ir.const(second)) for second in (weights, other))
        assert same(left, F(ir.const(weights.copy()), ir.const(weights.copy())))
        assert not same(left, right)
        assert same(left, right, skip_tensor_content=True)
        assert not same(ir.const(weights), ir.const(weights.view(np.int32)), skip_tensor_content=True)
        assert not same(ir.const(weights), ir.const(weights.ravel()), skip_tensor_content=True)


def test_the_sign_of_zero_and_every_byte_of_a_string_count():
    assert not same(ir.const(0.0), ir.const(-0.0))
    assert not same(ir.const(np.array(["ab", "c"], object)), ir.const(np.array(["a", "bc"], object)))


def test_verdicts_stay_when_all_hashes_collide():
    terms = [(seed, build(random_plan(seed), style)) for seed in range(10) for style in range(2)]
    terms += [(f"weights {seed}", F(ir.const(np.float32([0, seed])), ONE)) for seed in range(3)]
    with forced_hash_collisions():
        assert len({ir.structural_hash(term) for _, term in terms}) == 1
        for (first, left), (second, right) in itertools.product(terms, repeat=2):
            assert ir.structural_equal(left, right) == (first == second)


# 7. Hashes are the same everywhere. tests/cpp/ir has the frozen ones, which run under both standard libraries.


def test_random_closed_terms_hash_alike_in_another_process():
    script = "import terms; print([terms.ir.structural_hash(terms.build(terms.random_plan(s), 9)) for s in range(40)])"
    expected = [ir.structural_hash(build(random_plan(seed))) for seed in range(40)]
    assert run_python("-c", script, cwd=Path(__file__).parent).strip() == str(expected)


# 8. Kinds differ, and ill-typed terms can be compared.


def test_nodes_of_different_kinds_are_unequal():
    samples = {"incomplete_type": ir.IncompleteType()}
    for seed in range(40):
        samples |= {
            part.kind: build(part)
            for part in parts(random_plan(seed))
            if isinstance(part, Plan) and part.kind != "dict"
        }
    assert len(samples) == len(_core.node_kinds()) - 1
    for (first, left), (second, right) in itertools.product(samples.items(), repeat=2):
        assert same(left, right, map_free_vars=True) == (first == second)


def test_ill_typed_terms_compare():
    def nonsense():
        return ir.Function(
            [ONE, ir.TensorType(())], ir.Call(ONE, [ir.PatternWildcard()])[7], ret_type=F(ONE), symbols=[]
        )

    assert same(nonsense(), nonsense())
    assert not same(ir.TypeVar("v"), ir.Var("v"), map_free_vars=True)


# 9. A mismatch shows its place.


def marked(error):
    """The text above the carets, on each side."""
    lines = str(error).splitlines()
    carets = [(i, found) for i, line in enumerate(lines) if (found := re.fullmatch(r" *(\^+)", line))]
    return [lines[i - 1][slice(*found.span(1))] for i, found in carets]


@pytest.mark.parametrize(
    ("old", "new", "path", "marks"),
    [
        ("add(a, x)", "add(a, a)", ".body.bindings[1].value.args[1]", ["x", "a"]),
        ("add(a, x)", "subtract(a, x)", ".body.bindings[1].value.callee.def", ["add", "subtract"]),
        ("add(a, x)", "add(a, exp(x))", ".body.bindings[1].value.args[1]", ["x", "exp(x)"]),
        ("y: f32[n, 2]", "y: f32[n, 3]", ".params[1].type.shape[1]", ["f32[n, 2]", "3"]),
        ("[1, 0]", "[1, 2]", '.body.bindings[0].value.attrs["axes"][1]', ["0", "2"]),
        ("f32(1.5)", "f32(2.5)", ".body.body.body.body.fields[1].tensor", ["f32(1.5)", "f32(2.5)"]),
        ("return (b,", "return (a,", ".body.body.body.body.fields[0]", ["b", "a"]),
    ],
)
def test_a_mismatch_is_marked_in_both_texts(old, new, path, marks):
    text = """def main(x: f32[n, 2], y: f32[n, 2]) {
      a = transpose(x, axes=[1, 0])
      b = add(a, x)
      return fn() { return (b, f32(1.5)) }
    }"""
    error = mismatch(module(text), module(text.replace(old, new)))
    assert error.lhs_path == error.rhs_path == '<root>.functions["main"]' + path
    assert marked(error) == marks
    assert str(error).count(error.lhs_path) == 2


def test_each_side_has_its_own_path():
    a, b = ir.Var("a"), ir.Var("b")
    error = mismatch(ir.Let.block([ir.Binding(a, ONE), ir.Binding(b, a)], b), ir.Let(a, ONE, ir.Let(b, ONE, b)))
    assert (error.lhs_path, error.rhs_path) == ("<root>.bindings[1].value", "<root>.body.bindings[0].value")


def follow(node, path):
    for field, key, index in re.findall(r'\.(\w+)|\["((?:[^"\\]|\\.)*)"\]|\[(\d+)\]', path):
        name = key.encode().decode("unicode_escape").encode("latin-1").decode()
        node = node._field(field) if field else node[int(index)] if index else dict(node)[name]
    return node


def test_the_paths_lead_to_a_random_change():
    for seed in SEEDS:
        whole = random_plan(seed)
        named = [
            part for part in parts(whole) if isinstance(part, Plan) and part.kind in ("global_var", "global_type_var")
        ]
        before, changed = build(whole, 1), random.Random(seed).choice(named)
        old, changed.fields["name"] = changed.fields["name"], "changed"
        after = build(whole, 2)
        error = mismatch(before, after)
        assert (follow(before, error.lhs_path), follow(after, error.rhs_path)) == (old, "changed"), seed
        assert "changed" in marked(error)[1] or marked(error)[1].startswith(("$", "#")), seed


# 10. Depth costs no stack. tests/cpp/ir has chains of a million nodes.


def test_random_deep_chains():
    x = ir.Var("x")
    links = [
        lambda rest: F(rest, rest),
        lambda rest: ir.Tuple([rest])[0],
        lambda rest: ir.If(x, rest, x),
        lambda rest: ir.Let(ir.Var("v"), rest, x),
        lambda rest: ir.Let(ir.Var("v"), x, rest),
        lambda rest: ir.Function([], rest),
        lambda rest: ir.Match(x, [ir.Clause(ir.PatternWildcard(), rest)]),
    ]

    def chain(seed, end):
        for link in random.Random(seed).choices(links, k=30_000):
            end = link(end)
        return ir.Module({"main": ir.Function([x], end)})

    deep = chain(0, x)
    assert same(deep, ir.parse(str(deep)))
    assert not same(deep, chain(0, ONE))
