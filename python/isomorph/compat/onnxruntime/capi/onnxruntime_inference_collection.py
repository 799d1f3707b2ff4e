from isomorph.compat.onnxruntime._binding import IOBinding, OrtValue
from isomorph.compat.onnxruntime._session import InferenceSession

Session = InferenceSession
