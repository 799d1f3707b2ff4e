"""Speaks a sentence into a WAV file, with a Piper voice.

    python examples/speak.py "The weather is lovely today." speech.wav

Needs huggingface_hub, and the program espeak-ng, which spells text as sounds.
"""

import json
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

import isomorph

REPOSITORY, VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

if len(sys.argv) != 3:
    sys.exit(__doc__)
text, destination = sys.argv[1:]
model = isomorph.compile(hf_hub_download(REPOSITORY, VOICE), seed=0)
voice = json.loads(Path(hf_hub_download(REPOSITORY, VOICE + ".json")).read_bytes())

# It prints one line for each clause.
speller = ["espeak-ng", "-q", "--ipa", "-v", voice["espeak"]["voice"]]
clauses = subprocess.run(speller, input=text, encoding="utf-8", capture_output=True, check=True).stdout
sounds = ", ".join(clauses.strip().splitlines()) + "."
numbers = voice["phoneme_id_map"]
ids = [numbers[sound][0] for sound in "^_" + "_".join(sounds) + "_$" if sound in numbers]

scales = [voice["inference"][name] for name in ("noise_scale", "length_scale", "noise_w")]
samples = model.run({"input": [ids], "input_lengths": [len(ids)], "scales": scales})["output"].ravel()
rate = voice["audio"]["sample_rate"]
with wave.open(destination, "wb") as file:
    file.setparams((1, 2, rate, 0, "NONE", ""))
    file.writeframes((np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes())
print(f"{destination}: {samples.size / rate:.1f} seconds")
