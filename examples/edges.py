"""Builds a small convolutional network by hand, and runs it: it finds how strong a picture's edges are in each quarter.

`./dev run` runs the files that `python examples/edges.py examples` writes: edges.onnx, and square.npy as its input.
"""

import sys
from pathlib import Path

import numpy as np
import onnx

import isomorph

NETWORK = """
<ir_version: 10, opset_import: ["": 21]>
edges (float[batch, 1, 64, 64] image) => (float[batch, 1, 2, 2] strength)
<float[2, 1, 3, 3] sobel = {-1, 0, 1, -2, 0, 2, -1, 0, 1, -1, -2, -1, 0, 0, 0, 1, 2, 1},
 float[1, 2, 1, 1] both = {1, 1}>
{
    slopes = Conv <pads = [1, 1, 1, 1]> (image, sobel)
    squares = Mul (slopes, slopes)
    sums = Conv (squares, both)
    steepness = Sqrt (sums)
    strength = AveragePool <kernel_shape = [32, 32], strides = [32, 32]> (steepness)
}
"""

network = onnx.parser.parse_model(NETWORK)
square = np.zeros((1, 1, 64, 64), np.float32)
square[:, :, 8:24, 8:40] = 1

for folder in map(Path, sys.argv[1:]):
    onnx.save(network, folder / "edges.onnx")
    np.save(folder / "square.npy", square)

model = isomorph.compile(network)
print(model.run({"image": square})["strength"])
