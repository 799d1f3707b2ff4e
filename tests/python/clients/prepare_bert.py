"""Exports a tiny BERT, and gives it to each tool that optimises or quantises models."""

from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import DefaultWeightOnlyQuantConfig, MatMulNBitsQuantizer
from onnxruntime.transformers.optimizer import optimize_model
from optimum import onnxruntime as optimum
from optimum.onnxruntime.configuration import CalibrationConfig
from sentence_transformers import SentenceTransformer, export_dynamic_quantized_onnx_model, export_optimized_onnx_model
from transformers import BertConfig, BertModel, BertTokenizerFast

torch.manual_seed(0)
sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}
BertModel(BertConfig(vocab_size=32, max_position_embeddings=32, **sizes)).save_pretrained("weights")
Path("weights/vocab.txt").write_text("\n".join([*["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"], *"abcdefghijklmn"]))
BertTokenizerFast("weights/vocab.txt").save_pretrained("weights")

PLAIN = "bert/onnx/model.onnx"
SentenceTransformer("weights", backend="onnx").save_pretrained("bert")
encoder = SentenceTransformer("bert", backend="onnx")
export_optimized_onnx_model(encoder, "O3", "bert")
export_dynamic_quantized_onnx_model(encoder, "avx512_vnni", "bert")
optimized = SentenceTransformer("bert", backend="onnx", model_kwargs={"file_name": "onnx/model_O3.onnx"})
np.save("vectors.npy", optimized.encode(["a b c", "d e f g h"]))

rows = np.random.default_rng(0).integers(5, 19, (4, 7))
samples = [{"input_ids": row, "attention_mask": row * 0 + 1, "token_type_ids": row * 0} for row in rows]

optimum.ORTOptimizer.from_pretrained(encoder[0].auto_model).optimize(optimum.AutoOptimizationConfig.O2(), "optimum")
quantizer = optimum.ORTQuantizer.from_pretrained(encoder[0].auto_model)
settings = optimum.AutoQuantizationConfig.avx512_vnni(is_static=True, operators_to_quantize=["MatMul"])
calibration = CalibrationConfig("random", "", "", len(samples), quantization.CalibrationMethod.MinMax)
ranges = quantizer.fit(samples, calibration, operators_to_quantize=settings.operators_to_quantize)
quantizer.quantize(settings, "optimum", calibration_tensors_range=ranges)


class Reader(quantization.CalibrationDataReader):
    feeds = ({name: value[None] for name, value in sample.items()} for sample in samples)

    def get_next(self):
        return next(self.feeds, None)


optimize_model(onnx.load(PLAIN), "bert", 2, 32, opt_level=1).save_model_to_file("fused.onnx")
quantization.quant_pre_process(PLAIN, "preprocessed.onnx", auto_merge=True)
quantization.quantize_dynamic("preprocessed.onnx", "dynamic.onnx")
quantization.quantize_static("preprocessed.onnx", "static.onnx", Reader(), op_types_to_quantize=["MatMul"])
for name, form in [("2-bits", "QOperator"), ("4-bits", "QOperator"), ("8-bits", "QOperator"), ("4-bits-qdq", "QDQ")]:
    bits = int(name[0])
    method = DefaultWeightOnlyQuantConfig(block_size=32, bits=bits, quant_format=quantization.QuantFormat[form])
    blocks = MatMulNBitsQuantizer(onnx.load(PLAIN), bits=bits, algo_config=method)
    blocks.process()
    blocks.model.save_model_to_file(f"{name}.onnx")
