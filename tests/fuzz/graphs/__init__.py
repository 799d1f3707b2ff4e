"""The differential fuzzer behind `./dev fuzz`. docs/testing.md says how it judges."""

import os

import bench  # noqa: F401  # Switches off ONNX Runtime's telemetry.

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Each core has a graph of its own, and idle threads would spin.
