"""The modules inside ONNX Runtime from which clients import names."""

from isomorph.compat.onnxruntime.capi import _pybind_state, onnxruntime_inference_collection, onnxruntime_pybind11_state
