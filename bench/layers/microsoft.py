"""The makers for com.microsoft."""

from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto

from bench.engines import Array
from bench.layers import standard
from bench.layers.draw import HEAD, Draw, Maker, Node, i32, i64
from bench.layers.standard import ROUNDED

VOCABULARY = 4000


def by_axes(d: Draw, *operands: str, **options: Any) -> Node:
    """Each letter is an axis: batch, tokens, streams or width. The operands that have tokens are fed."""
    sizes = dict(zip("btw", d.rows(), strict=True)) | {"s": 4, "1": 1}
    sizes["t"] //= 4 if "s" in operands[0] else 1
    fed = [position for position, axes in enumerate(operands) if "t" in axes]
    return Node(*(d.normal(*(sizes[axis] for axis in axes)) for axes in operands), fed=fed, **options)


def with_axes(*operands: str, **options: Any) -> Maker:
    return lambda d: by_axes(d, *operands, **options)


# Attention


def attention(d: Draw, is_quantised: bool = False) -> Node:
    tokens, heads = d.size(8, 384), d.size(2, 12)
    width, mask = heads * HEAD, i32(tokens - d.flag() * tokens // 3)
    if not is_quantised:
        weights = d.weights(width, 3 * width, terms=width)
        return Node(d.normal(1, tokens, width), weights, d.normal(3 * width), mask, fed=(0, 3), num_heads=heads)
    (x, x_scale, x_zero), (weights, scale, zero) = d.codes(1, tokens, width), d.weight_codes(width, 3 * width)
    inputs = x, weights, d.normal(3 * width), x_scale / 4, scale, mask, x_zero, zero
    return Node(*inputs, fed=(0, 5), num_heads=heads, tolerance=ROUNDED)


def multi_head_attention(d: Draw) -> Node:
    tokens, heads = d.size(8, 384), d.size(2, 12)
    rows = (d.normal(1, tokens, heads * HEAD) for _ in "qkv")
    return Node(*rows, fed=3, num_heads=heads, unidirectional=d.flag())


def decoder_attention(d: Draw) -> Node:
    keys, heads = d.size(16, 1500), d.size(2, 12)
    return Node(d.normal(1, 1, heads * HEAD), *(d.normal(1, heads, keys, HEAD) for _ in "kv"), fed=3, num_heads=heads)


def group_query_attention(d: Draw) -> Node:
    total, shared = d.size(16, 512), d.size(2, 4)
    rows = d.pick(1, total)
    new = (d.normal(1, rows, heads * HEAD) for heads in (4 * shared, shared, shared))
    past = (d.normal(1, shared, total - rows, HEAD) for _ in "kv")
    return Node(*new, *past, i32(total - 1), i32(total), fed=7, outputs=3, num_heads=4 * shared, kv_num_heads=shared)


def rotary_embedding(d: Draw, sections: int = 0) -> Node:
    x, cosines, sines, positions = standard.rotary_embedding(d).inputs
    options: dict[str, Any] = {"mrope_section": [8, 12, 12]} if sections else {}
    positions = np.stack([positions] * sections) if sections else positions
    return Node(x, positions, cosines, sines, fed=2, interleaved=d.flag(), **options)


def gated_delta_net(d: Draw) -> Node:
    tokens, heads = d.pick(1, d.size(4, 64)), d.size(2, 16)
    rows = (d.normal(tokens, heads, HEAD, scale=1 / 8) for _ in "qkv")
    gates = d.uniform(-1, 0, tokens, heads), d.uniform(0, 1, tokens, heads)
    return Node(*rows, None, *gates, d.normal(1, heads, HEAD, HEAD), fed=7, outputs=2)


def ragged_convolution(d: Draw) -> Node:
    _, tokens, width = d.rows()
    inputs = d.normal(tokens, width), d.weights(width, 1, 4), i32(0, 1, tokens), d.normal(width), d.normal(2, width, 3)
    return Node(*inputs, fed=(0, 2, 4), outputs=2, activation="silu")


def attention_lstm(d: Draw) -> Node:
    hidden, steps = d.size(8, 128), d.size(4, 30)
    weights = (d.weights(1, 4 * hidden, depth, terms=4 * depth) for depth in (2 * hidden, hidden))
    attending = d.weights(1, hidden, hidden), d.weights(1, hidden, hidden), d.normal(1, hidden)
    x, memory = d.normal(steps, 2, hidden), d.normal(2, steps, hidden)
    return Node(x, *weights, *[None] * 5, *attending, memory, fed=(0, 11), hidden_size=hidden)


# Tokens


def embedding(d: Draw, is_quantised: bool = False) -> Node:
    batch, tokens, width = d.rows()
    ids = [d.integers(0, count, batch, tokens, dtype=np.int32) for count in (VOCABULARY, 2)]
    shapes = (VOCABULARY, width), (tokens, width), (2, width), (width,), (width,)
    if not is_quantised:
        return Node(*ids, *(d.normal(*shape) for shape in shapes), ids[1] * 0 + 1, fed=(0, 1, 7), outputs=2)
    codes, scales, zeros = zip(*(d.codes(*shape) for shape in shapes), strict=True)
    return Node(*ids, *codes, ids[1] * 0 + 1, *scales, *zeros, fed=(0, 1, 7), outputs=2)


def hashing(d: Draw, is_ragged: bool = False) -> Node:
    ids = d.integers(0, VOCABULARY, 2, d.size(8, 2048))
    tables = d.integers(0, 2**40, 3), d.integers(999, 99_999, 8)
    options: dict[str, Any] = {"max_ngram_size": 3, "n_head_per_ngram": 4, "pad_id": 0, "outputs": 2}
    return Node(ids.ravel(), *tables, i32(0, 3, ids.size), **options) if is_ragged else Node(ids, *tables, **options)


def bifurcation(d: Draw) -> Node:
    source = d.integers(0, 99, d.size(16, 500))
    return Node(source, source[: len(source) // 2], i64(0), np.append(source, 1), fed=4, outputs=2)


def mixture(d: Draw, bits: int = 0) -> Node:
    experts, width, tokens = 8, d.size(64, 512, 32), d.pick(1, d.size(4, 128))
    layers: list[Array | None] = []
    for columns in 2 * width, width:
        if bits:
            layers += [d.codes(experts, columns, width // 2)[0], d.uniform(0.005, 0.01, experts, columns), None]
        else:
            layers += [d.weights(experts, columns, width, terms=width), None]
    options: dict[str, Any] = {"k": 2, "activation_type": "swiglu", "swiglu_fusion": 1, "normalize_routing_weights": 1}
    return Node(d.normal(tokens, width), d.normal(tokens, experts), *layers, fed=2, tolerance=ROUNDED, **options)


# Quantised tensors


def blocks(d: Draw) -> tuple[Array, int, int]:
    """Rows, and the size of the matrix that multiplies them."""
    depth, columns = d.size(128, 2048, 64), d.size(64, 2048, 32)
    return d.normal(d.pick(1, d.size(4, 64)), depth), depth, columns


def matmul_nbits(d: Draw) -> Node:
    (x, depth, columns), bits = blocks(d), d.pick(4, 4, 8)
    codes, scales = d.codes(columns, depth // 32, 4 * bits)[0], d.uniform(0.05, 0.1, columns * depth // 32) / 2**bits
    options: dict[str, Any] = {"K": depth, "N": columns, "block_size": 32, "accuracy_level": d.pick(0, 4)}
    return Node(x, codes, scales, bits=bits, tolerance=0.05, **options)


def matmul_bnb4(d: Draw) -> Node:
    x, depth, columns = blocks(d)
    codes, scales = d.codes(columns * depth // 2)[0], d.uniform(0.05, 0.1, columns * depth // 64)
    return Node(x, codes, scales, K=depth, N=columns, block_size=64, quant_type=d.flag())


def gather_blocks(d: Draw) -> Node:
    batch, tokens, width = d.rows()
    table, scales = d.codes(VOCABULARY, width // 2)[0], d.uniform(0.01, 0.02, VOCABULARY, width // 32)
    return Node(table, d.integers(0, VOCABULARY, batch, tokens), scales, fed=(1,), bits=4, block_size=32)


def gather_packed(d: Draw) -> Node:
    batch, tokens, width = d.rows()
    table = d.codes(VOCABULARY, width // 32 * 18)[0] & 0xBF  # Without that bit, each scale is finite.
    ids = d.integers(0, VOCABULARY, batch, tokens)
    return Node(table, ids, fed=(1,), K=width, packed_type=2, output_dtype=TensorProto.FLOAT)


def dynamic_matmul(d: Draw) -> Node:
    x = d.normal(*d.rows())
    return Node(x, *d.weight_codes(x.shape[-1], d.size(64, 1024)), tolerance=ROUNDED)


def matmul_to_float(d: Draw) -> Node:
    x, x_scale, x_zero, weights, scale, zero, *_ = standard.quantised_matmul(d).inputs
    return Node(x, weights, x_scale, scale, x_zero, zero)


def quantised_lstm(d: Draw) -> Node:
    width, hidden = d.size(16, 256, 8), d.size(16, 256, 8)
    weights = (d.weight_codes(1, depth, 4 * hidden)[0] for depth in (width, hidden))
    coding = [np.full(1, 0.001, np.float32), np.zeros(1, np.int8)] * 2
    x = d.normal(d.size(8, 100), 1, width)
    return Node(x, *weights, *[None] * 5, *coding, hidden_size=hidden, tolerance=ROUNDED)


def on_codes(d: Draw, *shape: int, **options: Any) -> Node:
    return Node(*d.codes(*(shape or d.shape())), *d.coding(), tolerance=ROUNDED, **options)


def quantised_binary(d: Draw) -> Node:
    shape = d.shape()
    return Node(*d.codes(*shape), *d.codes(*d.broadcast(shape)), *d.coding(), fed=(0, 3), tolerance=ROUNDED)


def quantised_pool(d: Draw, **options: Any) -> Node:
    (batch, channels, *sides), last = d.image(), d.flag()
    return on_codes(d, batch, *([*sides, channels] if last else [channels, *sides]), channels_last=last, **options)


def quantised_concat(d: Draw) -> Node:
    shape = d.shape()
    return Node(*d.coding(), *d.codes(*shape), *d.codes(*shape), fed=(2, 5), axis=d.axis(shape), tolerance=ROUNDED)


def quantised_where(d: Draw) -> Node:
    shape = d.shape()
    return Node(d.mask(*shape), *d.codes(*shape), *d.codes(*shape), *d.coding(), fed=(0, 1, 4), tolerance=ROUNDED)


def quantised_softmax(d: Draw) -> Node:
    return Node(*d.codes(*d.rows()), np.float32(1 / 256), np.uint8(0), axis=-1, opset=13, tolerance=ROUNDED)


# Images and others


def crop_and_resize(d: Draw) -> Node:
    x, rois = standard.regions(d)
    return Node(x, rois / np.float32(x.shape[-1]), np.zeros(len(rois), np.int32), i32(*[d.pick(7, 14)] * 2), fed=3)


def dynamic_pads(d: Draw) -> Node:
    x = d.normal(*d.image())
    return Node(x, d.weights(x.shape[1], 16, 4, 4, terms=x.shape[1]), i64(1, 1, 1, 1), strides=[2, 2])


def masked_pool(d: Draw) -> Node:
    x = d.normal(*d.image())
    return Node(x, np.ones((1, 1, *x.shape[2:]), np.int32), fed=2, **standard.window(d))


def word_convolution(d: Draw) -> Node:
    filters = d.size(8, 128)
    weights = d.weights(filters, 1, 3, 16), d.normal(filters), d.normal(99, 16)
    return Node(d.integers(1, 99, d.size(4, 200), 12, dtype=np.int32), *weights, conv_window_size=3)


def inverse(d: Draw) -> Node:
    size = d.pick(3, 4, 16, 64)
    return Node(d.normal(d.size(64, 4096) // size + 1, size, size) + np.eye(size, dtype=np.float32) * (size + 9))


MAKERS: dict[str, Maker] = {
    "Gelu QuickGelu SampleOp ScaledSiLU": standard.unary,
    "BiasGelu FastGelu": with_axes("btw", "w"),
    "SkipLayerNormalization": with_axes("btw", "btw", "w", "w", "w"),
    "SkipSimplifiedLayerNormalization": with_axes("btw", "btw", "w"),
    "BranchwiseRMSNorm": with_axes("btsw", "sw"),
    "HyperConnectionPreMix": with_axes("btsw", "bts"),
    "HyperConnectionPostMix": with_axes("btsw", "btw", "bts", "btss"),
    "EngramGate": with_axes("btsw", "btsw", "btw", "sw", "sw"),
    "GatedAdd": with_axes("btw", "btw", "bt1"),
    "GatedRMSNorm": with_axes("btw", "w", "btw"),
    "LinearAttentionGate": with_axes("btw", "w", "w", "btw", outputs=2),
    "FusedMatMul TransposeMatMul": with_axes("btw", "btw", transB=1, alpha=0.1),
    "FusedGemm": partial(standard.gemm, activation="Relu"),
    "FusedConv": partial(standard.convolution, activation="Relu"),
    "Attention": attention,
    "QAttention": partial(attention, is_quantised=True),
    "MultiHeadAttention": multi_head_attention,
    "DecoderMaskedMultiHeadAttention": decoder_attention,
    "GroupQueryAttention": group_query_attention,
    "RotaryEmbedding": rotary_embedding,
    "MRotaryEmbedding": partial(rotary_embedding, sections=3),
    "LinearAttention": standard.linear_attention,
    "GatedDeltaNet": gated_delta_net,
    "CausalConvWithState": standard.causal_convolution,
    "VarlenCausalConvWithState": ragged_convolution,
    "AttnLSTM": attention_lstm,
    "EmbedLayerNormalization": embedding,
    "QEmbedLayerNormalization": partial(embedding, is_quantised=True),
    "NGramHashMapping": hashing,
    "VarlenNGramHashMapping": partial(hashing, is_ragged=True),
    "NGramRepeatBlock": lambda d: Node(
        d.integers(0, 9, 4, d.size(8, 200)), d.normal(4, d.size(99, 50_000)), fed=2, ngram_size=3
    ),
    "BifurcationDetector": bifurcation,
    "MoE": mixture,
    "QMoE": partial(mixture, bits=4),
    "MoEGroupRouter": lambda d: Node(d.normal(d.size(2, 512), 64), d.normal(64), top_k=4, n_group=4, topk_group=2),
    "Tokenizer": lambda d: Node(
        d.words(d.size(4, 500), length=9), mark=0, mincharnum=1, pad_value="#", separators=[" "]
    ),
    "MurmurHash3": lambda d: Node(d.pick(d.words(d.size(8, 5000)), d.integers(0, 999, *d.matrix(), dtype=np.int32))),
    "WordConvEmbedding": word_convolution,
    "MatMulNBits": matmul_nbits,
    "MatMulBnb4": matmul_bnb4,
    "MatMulInteger16": lambda d: Node(
        x := d.integers(-999, 999, *d.rows()[1:], dtype=np.int16), d.integers(-999, 999, x.shape[1], 64, dtype=np.int16)
    ),
    "GatherBlockQuantized": gather_blocks,
    "GatherPacked": gather_packed,
    "DynamicQuantizeMatMul": dynamic_matmul,
    "MatMulIntegerToFloat": matmul_to_float,
    "QGemm": lambda d: Node(*standard.quantised_matmul(d).inputs[:6]),
    "DynamicQuantizeLSTM": quantised_lstm,
    "QuantizeLinear": standard.quantize,
    "DequantizeLinear": standard.dequantize,
    "QLinearConv": standard.quantised_convolution,
    "QLinearLeakyRelu QLinearSigmoid": on_codes,
    "QLinearAdd QLinearMul": quantised_binary,
    "QLinearAveragePool": lambda d: quantised_pool(d, **standard.window(d)),
    "QLinearGlobalAveragePool": quantised_pool,
    "QLinearConcat": quantised_concat,
    "QLinearWhere": quantised_where,
    "QLinearSoftmax": quantised_softmax,
    "NhwcMaxPool": lambda d: Node(np.moveaxis(d.codes(*d.image())[0], 1, -1).copy(), **standard.window(d)),
    "MaxpoolWithMask": masked_pool,
    "ConvTransposeWithDynamicPads": dynamic_pads,
    "CropAndResize": crop_and_resize,
    "GridSample": partial(standard.grid_sample, modes=("bilinear", "nearest", "bicubic")),
    "Pad": partial(standard.pad, modes=("constant", "reflect")),
    "GatherND": standard.gather_nd,
    "Trilu": standard.MAKERS["Trilu"],
    "Range": standard.MAKERS["Range"],
    "ExpandDims": lambda d: Node(d.tensor(), np.int32(1)),
    "UnfoldTensor": lambda d: Node(d.normal(*d.matrix()), dim=d.flag(), size=4, step=d.pick(1, 2, 4)),
    "Unique": lambda d: Node(d.normal(d.size(99, 99_999), scale=99).round() + 0, outputs=3),
    "CDist": lambda d: Node(d.normal(d.size(4, 1000), 64), d.normal(d.size(16, 1000), 64), fed=2),
    "Inverse": inverse,
    "DynamicTimeWarping": lambda d: Node(d.normal(d.size(8, 200), d.size(32, 1500))),
}
