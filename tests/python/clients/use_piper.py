import numpy as np
from piper import PiperVoice, SynthesisConfig

voice = PiperVoice.load("voice.onnx")
no_noise = SynthesisConfig(noise_scale=0, noise_w_scale=0)
chunks = voice.synthesize("A compiler should be fast. It should never be wrong in silence.", no_noise)
results = {"audio": np.concatenate([chunk.audio_float_array for chunk in chunks])}
np.savez("results.npz", **results)
