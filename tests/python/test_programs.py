"""Closures, references, algebraic data and recursion, in the virtual machine and in the interpreter."""

import itertools
import random

import numpy as np
import pytest

import isomorph
from graphs import assert_refused
from isomorph.testing import evaluate
from terms import parse

X = np.array([1, -2, 3], np.float32)


@pytest.fixture(params=["machine", "interpreter"])
def run(request):
    if request.param == "interpreter":
        return lambda text, *arguments: evaluate(parse(text), *arguments)
    return lambda text, *arguments: isomorph.compile(parse(text)).call("main", *arguments)


def test_map_and_fold_over_a_long_list(run):
    text = """
    def count_down(left: i32[], x: f32[3]) -> List[f32[3]] {
      return if equal(left, i32(0)) { return Nil() } else { return Cons(x, @count_down(subtract(left, i32(1)), x)) }
    }
    def main(length: i32[], x: f32[3]) {
      squares = @map(fn(item: f32[3]) { return multiply(item, x) }, @count_down(length, x))
      return (@foldl(fn(sum: f32[3], item: f32[3]) { return add(sum, item) }, x, squares), @length(squares))
    }"""
    total, length = run(text, np.int32(100_000), X)
    np.testing.assert_array_equal(total, X + 100_000 * X * X)
    assert length == 100_000


def test_counters_in_references_stay_apart(run):
    text = """
    def counter(step: i32[]) {
      count = ref(i32(0))
      return fn() { done = write(count, add(read(count), step))
                    return read(count) }
    }
    def main() {
      ones = @counter(i32(1))
      more_ones = @counter(i32(1))
      a = ones()
      b = ones()
      c = more_ones()
      return (a, b, c, ones())
    }"""
    assert run(text) == (1, 2, 1, 3)


TREE_NETWORK = """
type Tree { Leaf(f32[1, 8]), Node(Tree, Tree) }
def leaf(x: f32[1, 8]) -> Tree { return Leaf(x) }
def node(left: Tree, right: Tree) -> Tree { return Node(left, right) }
def main(tree: Tree, u: f32[8, 8], v: f32[8, 8]) -> f32[1, 8] {
  return match tree {
    Leaf(x) => { return x }
    Node(left, right) => { return tanh(add(matmul(@main(left, u, v), u), matmul(@main(right, u, v), v))) }
  }
}"""


def test_a_recursive_tree_network(run):
    generator = np.random.default_rng(0)
    u, v = generator.standard_normal((2, 8, 8), dtype=np.float32) / 4
    model = isomorph.compile(parse(TREE_NETWORK))
    assert "launch" in model.as_text()

    def grow(leaves):
        if leaves == 1:
            x = generator.standard_normal((1, 8), dtype=np.float32)
            return model.call("leaf", x), x
        share = generator.integers(1, leaves)
        (left, a), (right, b) = grow(share), grow(leaves - share)
        return model.call("node", left, right), np.tanh(a @ u + b @ v)

    tree, expected = grow(200)
    np.testing.assert_allclose(run(TREE_NETWORK, tree, u, v), expected, atol=1e-5)


@pytest.mark.parametrize(
    "body",
    [
        "return @main(x)",
        "return add(x, @main(x))",
        "again = fn(y: f32[3]) -> f32[3] { return again(y) }\n return again(x)",
    ],
)
def test_runaway_recursion_is_an_error(run, body):
    assert assert_refused(lambda: run(f"def main(x: f32[3]) -> f32[3] {{ {body} }}", X), "recursion").code == "limit"


def test_blocks_nested_too_deep_are_refused():
    body = "if c { return " * 20_000 + "exp(x)" + " } else { return x }" * 20_000
    assert_refused(lambda: isomorph.compile(parse(f"def main(c: bool[], x: f32[3]) {{ return {body} }}")), "1,000 deep")


def test_the_machine_works_after_an_error():
    model = isomorph.compile(parse("def main(x: f32[3], n: i32[]) { return @nth(Cons(x, Nil()), n) }"))
    assert_refused(lambda: model.call("main", X, np.int32(1)), "match")
    assert_refused(lambda: model.call("main", X), "2 arguments")
    assert_refused(lambda: model.call("main", X[:2], np.int32(0)), '"x"', "must be 3")
    assert_refused(lambda: model.call("main", X.astype("i4"), np.int32(0)), '"x"', "f32")
    assert_refused(lambda: model.call("mian"), "mian")
    assert_refused(lambda: model.call("hd", X), "algebraic")
    np.testing.assert_array_equal(model.call("main", X, np.int32(0)), X)


def test_what_an_algebraic_value_holds_is_checked():
    text = """
    def single[A](x: A) -> List[A] { return Cons(x, Nil()) }
    def main(xs: List[f32[3]]) { return partial match xs { Cons(x, _) => { return exp(x) } } }"""
    model = isomorph.compile(parse(text))
    for wrong, clue in [(X[:1], "must be 3"), (X.astype("i4"), "i32[3]"), (X.reshape(3, 1), "rank 1")]:
        assert_refused(lambda wrong=wrong: model.call("main", model.call("single", wrong)), clue)


TENSOR, FUNCTION, LIST, REFERENCE, PAIR = "i32[n]", "fn", "list", "ref", "pair"


class RandomProgram:
    """Well-typed and sure to end. Integers keep the comparison exact, and their size is symbolic."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.names = (f"v{number}" for number in itertools.count())

    def text(self):
        scope = [("x", TENSOR), ("y", TENSOR), ("cell", REFERENCE), ("items", LIST)]
        return f"""def main(x: {TENSOR}, y: {TENSOR}) {{
            cell = ref(y)
            items = Cons(x, Cons(y, Nil()))
            positive = less(i32(0), sum(x, axis=[0], keepdims=false))
            result = if positive {self.block(scope, 3)} else {self.block(scope, 3)}
            return (result, read(cell))
        }}"""

    def block(self, scope, depth):
        lines = []
        for _ in range(self.random.randint(0, 2 * depth)):
            value, kind = self.binding(scope, depth)
            scope = [*scope, (next(self.names), kind)]
            lines.append(f"{scope[-1][0]} = {value}")
        return (
            "{\n" + "\n".join([*lines, f"return add({self.pick(scope, TENSOR)}, {self.pick(scope, TENSOR)})"]) + "\n}"
        )

    def pick(self, scope, kind):
        names = [name for name, other in scope if other == kind]
        return self.random.choices(names, [3**i for i in range(len(names))])[0] if names else None

    def binding(self, scope, depth):
        a, b, f, items, cell, pair = (
            self.pick(scope, kind) for kind in [TENSOR, TENSOR, FUNCTION, LIST, REFERENCE, PAIR]
        )
        p, q, rest = itertools.islice(self.names, 3)

        def block(*bound):
            return self.block([*scope, *bound], depth - 1)

        def function(*names):
            return f"fn({', '.join(f'{name}: {TENSOR}' for name in names)}) " + block(
                *((name, TENSOR) for name in names)
            )

        choices = [
            lambda: (f"{self.random.choice(['add', 'subtract', 'multiply'])}({a}, {b})", TENSOR),
            lambda: (f"read({cell})", TENSOR),
            lambda: (f"write({cell}, {a})", None),
            lambda: (f"ref({a})", REFERENCE),
            lambda: (f"Cons({a}, {items})", LIST),
            lambda: (f"@rev({items})", LIST),
            lambda: (f"({a}, ({b}, {items}))", PAIR),
            lambda: (function(p), FUNCTION),
            lambda: (f"@foldr({function(p, q)}, {a}, {items})", TENSOR),
            lambda: (f"if less(sum({a}, axis=[0], keepdims=false), i32(0)) {block()} else {block()}", TENSOR),
            lambda: (
                f"match {items} {{ Cons({p}, Cons(_, Cons({q}, {rest}))) => "
                f"{block((p, TENSOR), (q, TENSOR), (rest, LIST))} _ => {block()} }}",
                TENSOR,
            ),
        ]
        if f:
            choices += [
                lambda: (f"{f}({a})", TENSOR),
                lambda: (f"@map({f}, {items})", LIST),
                lambda: (f"@compose({f}, {self.pick(scope, FUNCTION)})", FUNCTION),
            ] * 2
        if pair:
            choices += [
                lambda: (f"{pair}.0", TENSOR),
                lambda: (f"match {pair} {{ (_, ({p}, {rest})) => {block((p, TENSOR), (rest, LIST))} }}", TENSOR),
            ]
        return self.random.choice(choices)()


@pytest.mark.parametrize("seed", range(40))
def test_random_programs_agree(seed):
    module = parse(RandomProgram(seed).text())
    model = isomorph.compile(module, opt_level=3 * (seed % 2))
    for size, sign in [(3, 1), (5, -1), (0, 1)]:
        x, y = np.random.default_rng(seed).integers(1, 9, (2, size), np.int32) * np.int32(sign)
        np.testing.assert_equal(model.call("main", x, y), evaluate(module, x, y))
