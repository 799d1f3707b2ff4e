"""Chats with SmolLM2, printing each token as it comes. Ctrl-D ends the chat.

    python -m onnxruntime_genai.models.builder -m HuggingFaceTB/SmolLM2-135M-Instruct -p fp32 -e cpu -o smollm2
    python examples/chat.py smollm2

The first command, from onnxruntime-genai, fetches the model and writes it as ONNX; so does `./dev models smollm2`.
Needs tokenizers 1.0 or later.
"""

import sys
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import isomorph

LONGEST_ANSWER = 256

if len(sys.argv) != 2:
    sys.exit(__doc__)
model = isomorph.compile(Path(sys.argv[1], "model.onnx"))
tokenizer = Tokenizer.from_file(Path(sys.argv[1], "tokenizer.json")).compile()

# The state keeps the keys and values of the whole chat, so each call takes just the new tokens.
pasts = [each.name for each in model.inputs if each.name.startswith("past_key_values")]
state = model.state({past: past.replace("past_key_values", "present") for past in pasts})
length, opening = 0, "<|im_start|>system\nYou are a helpful assistant."

print("> ", end="", flush=True)
for line in sys.stdin:
    turn = f"{opening}<|im_end|>\n<|im_start|>user\n{line.strip()}<|im_end|>\n<|im_start|>assistant\n"
    ids = tokenizer.encode(turn).ids
    opening, stream = "", tokenizer.decode_stream(skip_special_tokens=True)
    for _ in range(LONGEST_ANSWER):
        length += len(ids)
        feeds = {"input_ids": [ids], "attention_mask": np.ones((1, length), np.int64)}
        logits = model.run(feeds, state=state)["logits"]
        ids = [int(logits[0, -1].argmax())]
        if ids == [tokenizer.token_to_id("<|im_end|>")]:
            break
        print(stream.step(ids[0]) or "", end="", flush=True)
    print("\n> ", end="", flush=True)
print()
