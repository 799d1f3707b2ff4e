"""The differential fuzzer behind `./dev fuzz`. docs/testing.md says how it judges."""

import bench  # noqa: F401  # Switches off ONNX Runtime's telemetry.
