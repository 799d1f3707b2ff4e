from isomorph.compat._alias import refuse_other_names
from isomorph.compat.onnxruntime import _peer
from isomorph.compat.onnxruntime._binding import OrtValue
from isomorph.compat.onnxruntime._description import ModelMetadata, NodeArg
from isomorph.compat.onnxruntime._errors import (
    DeviceReset,
    EngineError,
    EPFail,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    ModelLoadCanceled,
    ModelLoaded,
    ModelRequiresCompilation,
    NoModel,
    NoSuchFile,
    NotFound,
    NotImplemented,
    RuntimeException,
)
from isomorph.compat.onnxruntime._options import ExecutionMode, GraphOptimizationLevel, RunOptions, SessionOptions

get_all_operator_schema = _peer.function("get_all_operator_schema")
get_all_opkernel_def = _peer.function("get_all_opkernel_def")
pack_fp4_weights_for_cuda_moe_gemm = _peer.function("pack_fp4_weights_for_cuda_moe_gemm")
quantize_matmul_2bits = _peer.function("quantize_matmul_2bits")
quantize_matmul_4bits = _peer.function("quantize_matmul_4bits")
quantize_matmul_8bits = _peer.function("quantize_matmul_8bits")
quantize_matmul_bnb4 = _peer.function("quantize_matmul_bnb4")
quantize_qdq_matmul_2bits = _peer.function("quantize_qdq_matmul_2bits")
quantize_qdq_matmul_4bits = _peer.function("quantize_qdq_matmul_4bits")

__getattr__ = refuse_other_names(__name__)
