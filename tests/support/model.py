"""A scripted model endpoint on loopback."""

import asyncio
import json
import math
import re
import time
import zlib

import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from fieldwise.replay.field import in_background


def completion(content, finish="stop", **choice):
    message = {
        "role": "assistant",
        "content": content if isinstance(content, str | None) else json.dumps({"answer": content}),
    }
    body = {"choices": [{"index": 0, "message": message, "finish_reason": finish, **choice}]}
    return body | {
        "object": "chat.completion",
        "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
    }


def failure(status, message="", headers=None, **error):
    return JSONResponse({"error": {"message": message, **error}}, status, headers)


def prompt_of(body):
    return body["messages"][-1]["content"]


def attribute(body, name):
    found = re.search(rf'^- {name}: "(.*)"$', prompt_of(body), re.MULTILINE)
    return found and found[1]


def words(text):
    """An embedding under which texts are alike if they share words."""
    buckets = [zlib.crc32(word.encode()) % 97 for word in re.findall(r"\w+", text.lower())]
    return [buckets.count(each) for each in range(97)]


def with_chances(*chances):
    """A completion whose logprobs give the options these probabilities."""
    best, top = chances.index(max(chances)), [{"token": str(n), "logprob": math.log(p)} for n, p in enumerate(chances)]
    tokens = [{"token": '{"answer": '}, {"token": str(best), "top_logprobs": top}, {"token": "}"}]
    return completion(best, logprobs={"content": tokens})


class ScriptedModel:
    """`script` takes the request's body. It gives an option number, a whole reply body, or a Response."""

    def __init__(self):
        self.script = lambda body: int(attribute(body, "guess") or 0)
        self.calls, self.headers, self.times, self.embedded = [], [], [], []
        self.delay = self.active = self.peak = 0

    def __enter__(self):
        app = Starlette(routes=[Route("/v1/{path:path}", self._reply, methods=["POST"])])
        config = uvicorn.Config(app, port=0, log_config=None, access_log=False, timeout_graceful_shutdown=1)
        self._server = in_background(uvicorn.Server(config))
        self.url = self._server.__enter__() + "/v1"
        return self

    def __exit__(self, *error):
        self._server.__exit__(None, None, None)

    async def _reply(self, request):
        body = await request.json()
        if request.url.path.endswith("/embeddings"):
            if len(body["input"]) > 32:  # as text-embeddings-inference does by default
                return JSONResponse({"message": "batch size > maximum allowed batch size 32", "code": 413}, 413)
            self.embedded += body["input"]
            return JSONResponse(
                {"data": [{"index": n, "embedding": words(text)} for n, text in enumerate(body["input"])]}
            )
        self.calls.append(body)
        self.headers.append(dict(request.headers) | {"path": request.url.path})
        self.times.append(time.monotonic())
        self.active += 1
        self.peak = max(self.peak, self.active)
        try:
            await asyncio.sleep(self.delay)
        finally:
            self.active -= 1
        reply = self.script(body)
        return (
            reply
            if isinstance(reply, Response)
            else JSONResponse(reply if isinstance(reply, dict) else completion(reply))
        )
