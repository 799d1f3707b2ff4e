"""Serves a model over HTTP with Ray Serve, which gathers the requests that arrive together into one batch.

usage: RAY_USAGE_STATS_ENABLED=0 serve run examples.serve:app
Then POST {"image": 64 rows of 64 numbers} to http://127.0.0.1:8000/
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse

import isomorph


@serve.deployment(num_replicas=2, max_ongoing_requests=32)
class Edges:
    def __init__(self, model: isomorph.Model) -> None:
        self.model = model

    @serve.batch(max_batch_size=16, batch_wait_timeout_s=0.02)  # type: ignore[untyped-decorator]
    async def predict(self, images: list[NDArray[np.float32]]) -> list[JSONResponse]:
        strengths = self.model.run({"image": np.stack(images)})["strength"]
        return [JSONResponse({"strength": strength.tolist(), "batch": len(images)}) for strength in strengths]

    async def __call__(self, request: Request) -> JSONResponse:
        # A bad request is refused before it can spoil a batch.
        try:
            image = np.array((await request.json())["image"], np.float32).reshape(1, 64, 64)
        except (KeyError, TypeError, ValueError):
            return JSONResponse({"error": 'send {"image": 64 rows of 64 numbers}'}, status_code=400)
        return await self.predict(image)


# The model is compiled here, once. Each replica gets it pickled, and needs neither the file nor the compiler.
app = Edges.bind(isomorph.compile(Path(__file__).with_name("edges.onnx")))  # type: ignore[attr-defined]
