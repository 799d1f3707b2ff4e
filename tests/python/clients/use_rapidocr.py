import numpy as np
from rapidocr import RapidOCR

page = RapidOCR()("page.png")
results = {"text": page.txts, "boxes": page.boxes, "scores": page.scores}
np.savez("results.npz", **results)
