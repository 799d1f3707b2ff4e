from isomorph.compat._alias import refuse_other_names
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

__getattr__ = refuse_other_names(__name__)
