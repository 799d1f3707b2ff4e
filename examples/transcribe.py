"""Writes down the first 30 seconds of English in a 16-bit WAV file, with Whisper.

    python examples/transcribe.py speech.wav

Needs huggingface_hub and tokenizers 1.0 or later.
"""

import sys
import wave

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import isomorph

REPOSITORY, RATE, WINDOW, HOP = "Xenova/whisper-tiny", 16000, 400, 160

if len(sys.argv) != 2:
    sys.exit(__doc__)
with wave.open(sys.argv[1]) as file:
    if file.getsampwidth() != 2:
        sys.exit(f"{sys.argv[1]} must hold 16-bit samples")
    frames = np.frombuffer(file.readframes(30 * file.getframerate()), "<i2").reshape(-1, file.getnchannels())
    padded = np.fft.rfft(frames.mean(axis=1) / 32768, 30 * file.getframerate(), norm="forward")
sound = np.fft.irfft(padded, 30 * RATE, norm="forward")

# Whisper hears the logarithm of the power in 80 triangular bands of the mel scale.
windows = np.lib.stride_tricks.sliding_window_view(np.pad(sound, WINDOW // 2, "reflect"), WINDOW)[:-1:HOP]
power = np.abs(np.fft.rfft(windows * np.hanning(WINDOW + 1)[:-1])) ** 2
mels = np.linspace(0, 15 + 27 * np.log(8) / np.log(6.4), 82)
edges = np.lib.stride_tricks.sliding_window_view(np.where(mels < 15, mels / 15, 6.4 ** ((mels - 15) / 27)) * 1000, 3)
bands = [np.interp(np.fft.rfftfreq(WINDOW, 1 / RATE), edge, [0, 2 / (edge[2] - edge[0]), 0]) for edge in edges]
levels = np.log10(np.maximum(np.array(bands) @ power.T, 1e-10))
features = (np.maximum(levels, levels.max() - 8)[None] / 4 + 1).astype(np.float32)

encoder = isomorph.compile(hf_hub_download(REPOSITORY, "onnx/encoder_model.onnx"))
decoder = isomorph.compile(hf_hub_download(REPOSITORY, "onnx/decoder_model_merged.onnx"))
tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
heard = encoder.run({"input_features": features})["last_hidden_state"]

# The keys and values of the text grow in a state. Those of the sound come from the first step, and stay.
pasts = {each.name: each.name.replace("past_key_values", "present") for each in decoder.inputs if "past" in each.name}
state = decoder.state({past: present for past, present in pasts.items() if "decoder" in past})
sound_past = {past: np.zeros((1, 6, 1500, 64), np.float32) for past in pasts if past not in state}
ids = [tokenizer.token_to_id(f"<|{name}|>") for name in ("startoftranscript", "en", "transcribe", "notimestamps")]
text: list[int] = []
while len(text) < 440 and ids != [tokenizer.token_to_id("<|endoftext|>")]:
    feeds = {"input_ids": [ids], "encoder_hidden_states": heard, "use_cache_branch": [bool(text)]}
    outputs = decoder.run(feeds | sound_past, state=state)
    if not text:
        sound_past = {past: outputs[pasts[past]] for past in sound_past}
    ids = [int(outputs["logits"][0, -1].argmax())]
    text += ids
print(tokenizer.decode(text).strip())
