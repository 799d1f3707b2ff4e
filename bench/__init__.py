"""The model set, and the races against ONNX Runtime and OpenVINO that `./dev bench` runs."""
