import numpy as np
import torch
from silero_vad import get_speech_timestamps, load_silero_vad

sound = torch.from_numpy(np.load("speech.npy"))
results = {}
for opset, rate in [(16, 16000), (16, 8000), (15, 16000)]:
    model, samples = load_silero_vad(onnx=True, opset_version=opset), sound[:: 16000 // rate]
    spans = get_speech_timestamps(samples, model, sampling_rate=rate)
    results[f"spans-{opset}-{rate}"] = [[span["start"], span["end"]] for span in spans]
    results[f"chances-{opset}-{rate}"] = model.audio_forward(samples, rate)
np.savez("results.npz", **results)
