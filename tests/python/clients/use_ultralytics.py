import numpy as np
from ultralytics import YOLO
from ultralytics.utils import ASSETS

results = {}
for name in ("yolo11n", "yolo11n-dynamic"):
    (found,) = YOLO(f"{name}.onnx", task="detect")(ASSETS / "bus.jpg", max_det=20)
    results |= {
        f"{name}-boxes": found.boxes.xyxy,
        f"{name}-scores": found.boxes.conf,
        f"{name}-classes": found.boxes.cls,
    }
np.savez("results.npz", **results)
