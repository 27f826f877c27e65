"""OpenAI's embeddings route on FastAPI and ONNX Runtime. Its settings are JSON in WEB_PEER."""

import asyncio
import base64
import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from encoder_model import Model
from encoder_peers import ONNX_RUNTIME, Setting, embed_batch, open_onnx_runtime, sorted_batches
from fastapi import FastAPI
from fastapi.responses import JSONResponse
from pydantic import BaseModel

BATCH_TOKENS = 512

Waiting = tuple[list[int], "asyncio.Future[Any]"]

settings = json.loads(os.environ["WEB_PEER"])
model = Model(Path(settings["model"]))
tokenize = model.tokenizer()
streams: int = settings["streams"]
infer = open_onnx_runtime(
    Setting(ONNX_RUNTIME, optimized=settings["optimized"]), model, streams, streams
)[0]
threads = ThreadPoolExecutor(streams)
waiting: list[Waiting] = []
runners: set["asyncio.Task[None]"] = set()


class Request(BaseModel):
    input: str
    encoding_format: str


async def run(rows: Sequence[list[int]]) -> Any:
    return await asyncio.get_running_loop().run_in_executor(threads, embed_batch, infer, rows)


async def run_batches() -> None:
    """Each time it takes the oldest request, and those of similar length."""
    while waiting:
        batches = sorted_batches([len(row) for row, _ in waiting], BATCH_TOKENS)
        places = sorted(next(batch for batch in batches if 0 in batch), reverse=True)
        taken = [waiting.pop(place) for place in places]
        for (_, result), vector in zip(taken, await run([row for row, _ in taken]), strict=True):
            if not result.cancelled():
                result.set_result(vector)
    runners.discard(asyncio.current_task())


async def batched(row: list[int]) -> Any:
    result = asyncio.get_running_loop().create_future()
    waiting.append((row, result))
    if len(runners) < streams:
        runners.add(asyncio.create_task(run_batches()))
    return await result


async def embeddings(request: Request) -> Any:
    (row,) = tokenize([request.input])
    vector = await batched(row) if settings["batches"] else (await run([row]))[0]
    packed = request.encoding_format == "base64"
    value = base64.b64encode(vector.tobytes()).decode() if packed else vector.tolist()
    data = [{"object": "embedding", "index": 0, "embedding": value}]
    usage = {"prompt_tokens": len(row), "total_tokens": len(row)}
    return JSONResponse({"object": "list", "data": data, "model": "peer", "usage": usage})


app = FastAPI()
app.add_api_route("/v1/embeddings", embeddings, methods=["POST"])
