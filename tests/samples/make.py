"""Writes a sample of this release's file format: `python tests/samples/make.py FORMAT`.

Run it once when the format's number rises. An older sample is never made again: it must keep running as it is.
"""

import sys
from pathlib import Path

import onnx

import isomorph

GRAPH = """
<ir_version: 10, opset_import: ["": 21]>
sample (float[n, 2] x, float[m, 2] shift, float[length, 2] past, string[k] words)
    => (float[?, 2] y, float[?, 2] present, float[2, 1] best, float[n, 2] doubled, int64[1, ?] large,
        string[k] cries, seq(float[2]) rows)
<float[2, 2] weights = {1, 2, 3, 4}, string mark = {"!"}, int64[1] one = {1}, int64 trips = {3}, float limit = {2},
 int64[1] flat = {-1}>
{
    product = MatMul (x, weights)
    y = Add (product, shift)
    present = Concat <axis = 0> (past, x)
    columns = Transpose (x)
    best, places = TopK (columns, one)
    doubled = Loop (trips, "", x) <body = twice (int64 trip, bool go, float[n, 2] a) => (bool on, float[n, 2] b) {
        on = Identity (go)
        b = Add (a, a)
    }>
    all = Reshape (x, flat)
    above = Greater (all, limit)
    large = NonZero (above)
    cries = StringConcat (words, mark)
    rows = SplitToSequence <keepdims = 0> (x)
}
"""

model = onnx.parser.parse_model(GRAPH)
onnx.helper.set_model_props(model, {"format": sys.argv[1]})
path = Path(__file__).with_name(f"format-{sys.argv[1]}.iso")
isomorph.compile(model, target=["x86-64", "x86-64-v3"], cache=False).save(path)
