"""Work that a mask hides, or that no output can see, is skipped, and results stay as they are."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import isomorph
from graphs import assert_refused, build, run_python
from isomorph import _core, ir
from isomorph._options import options
from isomorph.testing import compile_count, compile_logged, evaluate, interpret
from nodes import floats, i64

LOWEST = np.finfo(np.float32).min
LENGTH, WINDOW = 83, 5
ROW, KEY = np.ogrid[:LENGTH, :LENGTH]

# Each gives the bool `kept` from `real`, which is [batch, 1, 1, keys], and from `row` and `key`.
PATTERNS = {
    "padding": ("kept = Identity(real)", np.True_),
    "causal": ("earlier = LessOrEqual(key, row)  kept = And(earlier, real)", KEY <= ROW),
    "triangle": (
        "square = Concat <axis = 0> (n, n)  full = Expand(real, square)  kept = Trilu <upper = 0> (full)",
        KEY <= ROW,
    ),
    "window": (
        "lag = Sub(row, key)  far = Abs(lag)  near = LessOrEqual(far, window)  kept = And(near, real)",
        abs(ROW - KEY) <= WINDOW,
    ),
    "causal window": (
        """later = Greater(key, row)  edge = Sub(row, window)  old = Less(key, edge)  out = Or(later, old)
        near = Not(out)  kept = And(real, near)""",
        (KEY <= ROW) & (KEY >= ROW - WINDOW),
    ),
    "chunks": (
        "own = Div(row, window)  other = Div(key, window)  same = Equal(own, other)  kept = And(same, real)",
        ROW // WINDOW == KEY // WINDOW,
    ),
}
# Each gives `scores` from `products`, `kept` and `filler`.
SPELLINGS = {
    "where": "scores = Where(kept, products, filler)",
    "fill": "hidden = Not(kept)  scores = Where(hidden, filler, products)",
    "add": "bias = Where(kept, zero, filler)  scores = Add(products, bias)",
    "arithmetic": "m = Cast <to = 1> (kept)  off = Sub(one, m)  b = Mul(off, filler)  scores = Add(b, products)",
    "with a bias": """mask_bias = Where(kept, zero, filler)  lean = Cast <to = 1> (key)  slope = Mul(lean, scale)
        bias = Add(slope, mask_bias)  scores = Add(products, bias)""",
}
POSITIONS = """n = Shape <start = 1> (mask)  count = Squeeze(n)  key = Range(start, count, step)
    row = Unsqueeze(key, at_1)  flags = Cast <to = 9> (mask)  real = Unsqueeze(flags, at_1_2)"""
NUMBERS = {"zero": np.float32(0), "one": np.float32(1), "scale": np.float32(0.25), "window": np.int64(WINDOW)}
NUMBERS |= {"start": np.int64(0), "step": np.int64(1), "at_1": i64(1), "at_2": i64(2), "at_1_2": i64(1, 2)}


def masks(length):
    """By name, with three rows each."""
    at = np.arange(length)
    right = at < i64(length, length // 3, 1)[:, None]
    holes = right & (at % 7 != 3)
    blank = right & (np.arange(3) != 1)[:, None]
    made = {"right": right, "left": right[:, ::-1], "holes": holes, "blank": blank, "full": np.ones_like(right)}
    return {name: mask.astype(np.int64) for name, mask in made.items()}


def assert_like_interpreter(model, source, feeds):
    for name, expected in interpret(source, feeds).items():
        tolerance = 1e-4 * np.abs(expected[np.isfinite(expected)]).max(initial=1)
        np.testing.assert_allclose(model.run(feeds)[name], expected, atol=tolerance, strict=True)


def attention(pattern, spelling, filler, length="n"):
    heads = f"float[batch, 2, {length}, 8]"
    return build(
        f"""({heads} q, {heads} k, {heads} v, int64[batch, {length}] mask) => (float y) {{
            {POSITIONS}  {PATTERNS[pattern][0]}
            keys = Transpose <perm = [0, 1, 3, 2]> (k)  plain = MatMul(q, keys)  products = Mul(plain, scale)
            {SPELLINGS[spelling]}  weights = Softmax(scores)  y = MatMul(weights, v) }}""",
        filler=np.float32(filler),
        **NUMBERS,
    )


def heads_for(mask):
    return {name: floats(len(mask), 2, mask.shape[1], 8, seed=i) for i, name in enumerate("qkv")} | {"mask": mask}


def ranges_of(source, feeds):
    """The first key and the limit that attention is given for each row."""
    module = isomorph.from_onnx(source, {name: x.shape for name, x in feeds.items()})
    for name in ("inline-composites", "raise-attention", "skip-hidden-keys"):
        module = _core.run_pass(name, module, options())
    text = re.sub(r"\) -> \(f32.*,\)", ")", str(module))
    first, limit = re.search(r"attention\(\w+, \w+, \w+, (\w+), (\w+),", text).groups()
    return evaluate(ir.parse(re.sub(r"return \w+", f"return ({first}, {limit})", text)), *feeds.values())


CASES = [
    ("padding", "arithmetic", -10000),
    ("padding", "where", -np.inf),
    ("causal", "add", LOWEST),
    ("triangle", "fill", -1e9),
    ("window", "add", -np.inf),
    ("window", "with a bias", -10000),
    ("causal window", "where", LOWEST),
    ("chunks", "arithmetic", LOWEST),
]


@pytest.mark.parametrize(("pattern", "spelling", "filler"), CASES)
def test_a_row_reads_from_its_first_visible_key_to_its_last(pattern, spelling, filler):
    for mask in masks(LENGTH)["right"], masks(LENGTH)["left"]:
        kept = np.broadcast_to(PATTERNS[pattern][1] & (mask[:, None, None] != 0), (3, 2, LENGTH, LENGTH))
        first, limit = ranges_of(attention(pattern, spelling, filler), heads_for(mask))
        # A row that sees nothing reads all.
        assert (first[..., 0] == kept.argmax(3)).all()
        assert (limit[..., 0] == LENGTH - kept[..., ::-1].argmax(3)).all()


@pytest.mark.parametrize(("pattern", "spelling", "filler"), CASES)
def test_skipping_keys_changes_no_result(pattern, spelling, filler):
    case = CASES.index((pattern, spelling, filler))
    is_fixed = case % 3 == 2
    source = attention(pattern, spelling, filler, LENGTH if is_fixed else "n")
    model = isomorph.compile(source, target=f"host/lanes={8 << case % 2}")
    for length in [LENGTH] if is_fixed else [LENGTH, 9, 1, 0]:
        for mask in masks(length).values():
            assert_like_interpreter(model, source, heads_for(mask))

    # The last key of the second entry is hidden from every row, but it can still outweigh a mask or spoil a sum.
    for name, value in [("k", 1e5), ("k", 1e12), ("k", np.nan), ("v", np.inf)]:
        feeds = heads_for(masks(LENGTH)["right"])
        feeds[name][1, 0, -1, 0] = value
        assert_like_interpreter(model, source, feeds)


def test_a_mask_that_is_fed_as_numbers_may_hold_any():
    source = build(
        "(float[2, 2, n, 8] q, float[2, 2, n, 8] k, float[2, 2, n, 8] v, float[2, 1, n, n] mask) => (float y)"
        "{ y = Attention(q, k, v, mask) }",
        23,
    )
    model, feeds = isomorph.compile(source), heads_for(np.ones((2, LENGTH)))
    for odd in [0, -4000, -4100, 9000, np.nan, np.inf, -np.inf]:
        feeds["mask"] = np.tile(np.where(abs(ROW - KEY) < 20, 0, -10000).astype(np.float32), (2, 1, 1, 1))
        feeds["mask"][1, 0, 40] = -10000
        feeds["mask"][0, 0, 3, [3, 70]] = odd
        assert_like_interpreter(model, source, feeds)


def test_a_window_takes_linear_time_and_memory():
    """In full, the mask would take 4 TB, and the scores hours."""
    script = """
import isomorph, numpy as np, test_masks
feeds = test_masks.heads_for(np.ones((1, 1_000_000), np.int64))
feeds["v"][:] = 1
print(np.allclose(isomorph.compile(test_masks.attention("window", "add", -10000)).run(feeds)["y"], 1))
"""
    assert run_python("-c", script, cwd=Path(__file__).parent).split() == ["True"]


# Each gives `y` from `hidden`.
READERS = {
    "first token": "y = Gather <axis = 1> (hidden, start)",
    "last logits": "logits = MatMul(hidden, o0)  y = Slice(logits, back, end, at_1)",
    "mean": """m = Cast <to = 1> (mask)  column = Unsqueeze(m, at_2)  size = Shape(hidden)  all = Expand(column, size)
        kept_rows = Mul(hidden, all)  y = ReduceSum <keepdims = 0> (kept_rows, at_1)""",
    "maximum": """column = Unsqueeze(flags, at_2)  kept_rows = Where(column, hidden, zero)
        y = ReduceMax <keepdims = 0> (kept_rows, at_1)""",
    "token at an index": """at = ArgMax <axis = 1, select_last_index = 1> (mask)
        y = GatherND <batch_dims = 1> (hidden, at)""",
    "row of the flat batch": """at = ArgMax <axis = 1, keepdims = 0> (mask)  sizes = Shape(mask)
        entries = Gather(sizes, start)  entry = Range(start, entries, step)  base = Mul(entry, count)
        place = Add(base, at)  flat_rows = Flatten <axis = 2> (hidden)  y = Gather(flat_rows, place)""",
    "all": "y = Identity(hidden)",
}


def encoder(reader, pattern="padding", filler=LOWEST, length="n"):
    """Two layers, with rotated queries and a flat feed-forward step."""
    weights = {"heads": i64(0, 0, 2, 8), "joined": i64(0, 0, 16), "back": i64(-1), "end": i64(2**62)}
    lines = [POSITIONS, PATTERNS[pattern][0], "bias = Where(kept, zero, filler)  angle = Cast <to = 1> (row)"]
    for i in range(2):
        weights |= {f"{name}{i}": floats(16, 16, seed=10 * i + j) / 4 for j, name in enumerate("qkvo")}
        weights[f"g{i}"] = floats(16, seed=i)
        layer = """n# = LayerNormalization(x#, g#)  turn# = Cos(angle)
            qp# = MatMul(n#, q#)  qh# = Reshape(qp#, heads)  qt# = Transpose <perm = [0, 2, 1, 3]> (qh#)
            kp# = MatMul(n#, k#)  kh# = Reshape(kp#, heads)  kt# = Transpose <perm = [0, 2, 3, 1]> (kh#)
            vp# = MatMul(n#, v#)  vh# = Reshape(vp#, heads)  vt# = Transpose <perm = [0, 2, 1, 3]> (vh#)
            qr# = Mul(qt#, turn#)  p# = MatMul(qr#, kt#)  s# = Add(p#, bias)  w# = Softmax(s#)  a# = MatMul(w#, vt#)
            t# = Transpose <perm = [0, 2, 1, 3]> (a#)  j# = Reshape(t#, joined)  f# = Flatten <axis = 2> (j#)
            m# = Gemm(f#, o#)  h# = Tanh(m#)  size# = Shape(x#)
            r# = Reshape <allowzero = 1> (h#, size#)"""
        lines.append(layer.replace("#", str(i)) + f"  x{i + 1} = Add(x{i}, r{i})")
    return build(
        f"""(float[batch, {length}, 16] x0, int64[batch, {length}] mask) => (float y) {{
            {" ".join(lines)}  hidden = Identity(x2)  {READERS[reader]} }}""",
        filler=np.float32(filler),
        **NUMBERS,
        **weights,
    )


def tokens_for(mask):
    return {"x0": floats(*mask.shape, 16), "mask": mask}


@pytest.mark.parametrize(
    ("reader", "pattern", "side"),
    [
        ("first token", "padding", "right"),
        ("last logits", "causal", "left"),
        ("mean", "window", "right"),
        ("maximum", "padding", "left"),
        ("token at an index", "causal", "right"),
        ("row of the flat batch", "padding", "left"),
    ],
)
def test_padded_tokens_that_no_output_sees_are_not_computed(reader, pattern, side):
    is_fixed = reader == "maximum"
    source = encoder(reader, pattern, length=LENGTH if is_fixed else "n")
    model = isomorph.compile(source, target=f"host/lanes={8 if side == 'left' else 16}")
    for length in [LENGTH] if is_fixed else [LENGTH, 2, 1]:
        for mask in masks(length).values():
            assert_like_interpreter(model, source, tokens_for(mask))
    assert compile_count(model) == 1

    # Had they been computed, they would spoil their entry. One entry's own NaN stays in it.
    feeds = tokens_for(masks(LENGTH)[side])
    expected = model.run(feeds)["y"]
    feeds["x0"][feeds["mask"] == 0] = feeds["x0"][0] = np.nan
    np.testing.assert_array_equal(model.run(feeds)["y"][1:], expected[1:])


@pytest.mark.parametrize("side", ["start", "end"])
def test_packed_rows_are_read_within_bounds(side, monkeypatch):
    script = """
import isomorph, test_masks as t
source = t.encoder("mean")
model = isomorph.compile(source)
for mask in [*t.masks(t.LENGTH).values(), t.masks(0)["full"], t.masks(5)["full"][:0]]:
    t.assert_like_interpreter(model, source, t.tokens_for(mask))
"""
    monkeypatch.setenv("ISOMORPH_GUARD", side)
    run_python("-c", script, cwd=Path(__file__).parent)


def test_a_padded_token_is_computed_if_it_could_outweigh_the_mask():
    source, feeds = encoder("first token", filler=-10000), tokens_for(masks(LENGTH)["right"])
    gain = next(weights for weights in source.graph.initializer if weights.name == "g1")
    gain.raw_data = (floats(16) * 300).tobytes()
    assert_like_interpreter(isomorph.compile(source), source, feeds)


def one_layer(reader, memory="x"):
    other = f", float[batch, n, 8] {memory}" if memory != "x" else ""
    return build(
        f"""(float[batch, n, 8] x, int64[batch, n] mask {other}) => (float y) {{
            {POSITIONS}  bias = Where(real, zero, filler)
            qp = MatMul(x, q)  queries = Unsqueeze(qp, at_1)  kp = MatMul({memory}, k)  values = Unsqueeze(kp, at_1)
            keys = Transpose <perm = [0, 1, 3, 2]> (values)  p = MatMul(queries, keys)  s = Add(p, bias)
            w = Softmax(s)  a = MatMul(w, values)  hidden = Squeeze(a, at_1)  {READERS[reader]} }}""",
        filler=LOWEST,
        q=floats(8, 8, seed=1) / 4,
        k=floats(8, 8, seed=2) / 4,
        **NUMBERS,
    )


@pytest.mark.parametrize("hiding", [LOWEST, -np.inf])
def test_a_second_mask_may_be_fed_for_each_head(hiding):
    source = encoder("first token")
    source.graph.input.append(onnx.helper.make_tensor_value_info("fed", 1, ["batch", 2, "n", "n"]))
    nodes = source.graph.node
    place = next(i for i, node in enumerate(nodes) if node.output == ["w1"])
    nodes[place].input[0] = "twice"
    nodes.insert(place, onnx.helper.make_node("Add", ["s1", "fed"], ["twice"]))
    model, feeds = isomorph.compile(source), tokens_for(masks(20)["right"])
    feeds["fed"] = floats(3, 2, 20, 20)
    expected = model.run(feeds)["y"]
    feeds["fed"][1, 0, :, : 20 // 3] = hiding
    assert_like_interpreter(model, source, feeds)

    # The other entries still leave their padding out.
    feeds["x0"][2, 1:] = np.nan
    np.testing.assert_allclose(model.run(feeds)["y"][2], expected[2], atol=1e-4)


def test_the_rows_that_a_gather_reads_are_found_in_linear_time():
    """Comparing each index with each entry would take many minutes."""
    source = one_layer("token at an index")
    model, firings = compile_logged(source)
    assert "skip-unread-rows" in dict(firings())
    few = {"x": floats(2, 2, 8), "mask": i64(1, 0, 0, 1).reshape(2, 2)}
    many = {name: np.concatenate([x] * 500_000) for name, x in few.items()}
    np.testing.assert_allclose(model.run(many)["y"][-2:], interpret(source, few)["y"], atol=1e-4)


def test_a_mask_of_overlapping_slices_stays_small():
    """Each step doubles the number of elements that one depends on."""
    steps = range(14)
    step = "a# = Slice(m#, front, short#, at_1)  b# = Slice(m#, by#, end, at_1)"
    lines = [step.replace("#", str(i)) + f"  m{i + 1} = Max(a{i}, b{i})" for i in steps]
    source = build(
        f"""(float[1, 2, 20, 8] q, float[1, 2, 8, 20] k, float[1, 2, 20, 8] v, float[1, 16403] m0) => (float y) {{
            {" ".join(lines)}  off = Sub(one, m14)  bias = Mul(off, filler)
            p = MatMul(q, k)  s = Add(p, bias)  w = Softmax(s)  y = MatMul(w, v) }}""",
        front=i64(0),
        end=i64(2**62),
        filler=LOWEST,
        **{f"by{i}": i64(2**i) for i in steps},
        **{f"short{i}": i64(-(2**i)) for i in steps},
        **NUMBERS,
    )
    module = isomorph.from_onnx(source)
    for name in ("inline-composites", "raise-attention", "skip-hidden-keys"):
        module = _core.run_pass(name, module, options())
    assert "magnitudes" in str(module)
    assert len(str(module).splitlines()) < 1500


def test_padded_positions_that_are_outputs_stay_right():
    source = encoder("all")
    model, firings = compile_logged(source)
    assert "skip-unread-rows" not in dict(firings())
    assert_like_interpreter(model, source, tokens_for(masks(LENGTH)["right"]))


@pytest.mark.parametrize(("pattern", "filler", "length"), [("padding", -10000, "n"), ("causal window", LOWEST, LENGTH)])
def test_skipped_padding_is_zero(pattern, filler, length, tmp_path):
    source, path = encoder("all", pattern, filler, length), tmp_path / "model.onnx"
    path.write_bytes(source.SerializeToString())
    plain, model = isomorph.compile(path), isomorph.compile(path, padding="skip")
    for name, mask in masks(LENGTH).items():
        feeds = tokens_for(mask)
        expected = np.where(mask[..., None], plain.run(feeds)["y"], 0)
        if name != "holes":
            feeds["x0"][mask == 0] = np.nan
        np.testing.assert_allclose(model.run(feeds)["y"], expected, atol=1e-4)


def test_skipped_padding_leaves_a_pooled_output_as_it_is():
    """Even one whose width is the batch's length."""
    source = encoder("first token", filler=-10000, length=16)
    assert_like_interpreter(isomorph.compile(source, padding="skip"), source, tokens_for(masks(16)["left"]))


def test_the_padding_of_another_sequence_zeroes_no_output():
    """Even if the two are of one length."""
    source = one_layer("all", memory="other")
    with pytest.warns(UserWarning, match="no attention mask"):
        model = isomorph.compile(source, padding="skip")
    feeds = {"x": floats(3, 20, 8), "other": floats(3, 20, 8, seed=3), "mask": masks(20)["right"]}
    assert_like_interpreter(model, source, feeds)


def test_skipping_padding_says_where_it_cannot():
    source = encoder("all")
    assert_refused(lambda: isomorph.compile(source, padding="drop"), "compute or skip")
    assert_refused(lambda: isomorph.compile(source, padding="skip", exact=True), "padding", "exact")
    assert_refused(lambda: isomorph.compile(source, padding="skip", opt_level=0), "padding", "opt_level")
    assert_refused(lambda: isomorph.check(source, padding="skip"), "padding", "interpreter")
    with pytest.warns(UserWarning, match="no attention mask"):
        isomorph.compile(build("(float[n] x) => (float[n] y) { y = Relu(x) }"), padding="skip")
