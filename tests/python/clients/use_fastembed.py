import numpy as np
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType

NAME = "Xenova/all-MiniLM-L6-v2"
TextEmbedding.add_custom_model(NAME, PoolingType.MEAN, normalization=True, sources=ModelSource(hf=NAME), dim=384)
model = TextEmbedding(NAME, specific_model_path="minilm")
sentences = ["A cat sleeps on the sofa.", "The kitten naps on a couch.", "Interest rates rose again. " * 9, ""]
results = {"vectors": list(model.embed(sentences, batch_size=3))}
np.savez("results.npz", **results)
