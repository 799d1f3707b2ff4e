"""The model set, and the races against ONNX Runtime and OpenVINO that `./dev bench` runs."""

import os

# These packages report their use unless told otherwise before they are imported.
os.environ.update(
    HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1", RAY_USAGE_STATS_ENABLED="0", YOLO_OFFLINE="true"
)
