"""ONNX's Conv in NumPy, which takes a tenth of the interpreter's time and owes nothing to the product."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


@np.errstate(all="ignore")
def convolve(x, weights, bias=None, strides=None, dilations=None, pads=None, group=1):
    dtype, wide = x.dtype, np.promote_types(x.dtype, np.float32)
    rank = x.ndim - 2
    strides, dilations, pads = strides or [1] * rank, dilations or [1] * rank, pads or [0] * 2 * rank
    x = np.pad(x.astype(wide), [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)])
    spans = [(taps - 1) * dilation + 1 for taps, dilation in zip(weights.shape[2:], dilations, strict=True)]
    windows = sliding_window_view(x, spans, range(2, x.ndim))[:, :, *(np.s_[::step] for step in strides + dilations)]
    space, depth = windows.shape[2 : x.ndim], weights[0].size
    columns = np.moveaxis(windows, range(2, x.ndim), range(-rank, 0)).reshape(len(x), group, depth, math.prod(space))
    sums = (weights.astype(wide).reshape(group, -1, depth) @ columns).reshape(len(x), len(weights), *space)
    return (sums if bias is None else sums + bias.astype(wide).reshape(-1, *[1] * rank)).astype(dtype)
