"""The numeric contract's first rule, for one convolution."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import isomorph
from graphs import build


def convolve(x, w, stride=1, dilation=1, pad=0):
    """In float64, of x as [channels, height, width]."""
    padded = np.pad(x.astype(np.float64), ((0, 0), (pad, pad), (pad, pad)))
    reach = [(taps - 1) * dilation + 1 for taps in w.shape[2:]]
    windows = sliding_window_view(padded, reach, (1, 2))[:, ::stride, ::stride, ::dilation, ::dilation]
    return np.tensordot(w.astype(np.float64), windows, ((1, 2, 3), (0, 3, 4)))


class Convolution:
    """Takes its input with the channels last, as it would from a layer before it."""

    def __init__(self, w, bias=None, stride=1, dilation=1, pad=1, size=None, **options):
        self.w, self.window = w, (stride, dilation, pad)
        self.bias = np.zeros(len(w), np.float32) if bias is None else bias
        source = build(
            f"""(float[1,{size or "h"},{size or "w"},{w.shape[1]}] x) => (float y) {{
              t = Transpose<perm=[0,3,1,2]>(x)
              y = Conv<strides={[stride] * 2}, dilations={[dilation] * 2}, pads={[pad] * 4}>(t, w, b) }}""",
            w=w,
            b=self.bias,
        )
        self.model = isomorph.compile(source, **options)
        self.uses_winograd = "winograd" in self.model.as_text()

    def __call__(self, x):
        return self.model.run({"x": x.transpose(1, 2, 0)[None]})["y"][0]

    def excess(self, x):
        """The largest error, over what the contract allows."""
        x, bias = x.astype(np.float32), self.bias[:, None, None]
        error = np.abs(self(x) - convolve(x, self.w, *self.window) - bias)
        terms = convolve(np.abs(x), np.abs(self.w), *self.window) + np.abs(bias)
        assert not error[terms == 0].any(), "a sum of zeros is not zero"
        return (error / (1e-4 * terms + self.w[0].size * 2.0**-126)).max()
