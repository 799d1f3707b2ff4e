"""Finds the sentence that is closest in meaning to a question.

    python examples/search.py "How do I make my program quicker?"

Needs huggingface_hub and tokenizers 1.0 or later.
"""

import sys

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer

import isomorph

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "A compiler can speed up code without changing what it does.",
    "Knead the dough, and let it rise for an hour.",
    "The night train to Vienna leaves from platform nine.",
    "Cats sleep for most of the day.",
    "Heavy rain is expected over the weekend.",
]

model = isomorph.compile(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()

question = " ".join(sys.argv[1:]) or "How do I make my program quicker?"
encodings = tokenizer.encode_batch([question, *SENTENCES], padding=Padding())
ids, mask = np.array([each.ids for each in encodings]), np.array([each.attention_mask for each in encodings])
outputs = model.run({"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})

# A sentence's meaning is the direction of the sum of its tokens' vectors.
meanings = (outputs["last_hidden_state"] * mask[..., None]).sum(axis=1)
meanings /= np.linalg.norm(meanings, axis=1, keepdims=True)
for likeness, sentence in sorted(zip(meanings[1:] @ meanings[0], SENTENCES, strict=True), reverse=True):
    print(f"{likeness:5.2f}  {sentence}")
