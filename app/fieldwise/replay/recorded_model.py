"""A loopback endpoint that speaks the OpenAI protocol and answers from a dataset's recorded predictions."""

import json
import math
import re
from typing import Any

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from fieldwise.predictions import prompts
from fieldwise.questionnaire.question import Scalar
from fieldwise.replay import open_answers
from fieldwise.stats.arrays import Array

# This attribute tells the endpoint whose recording to play, since respondent ids never reach a model.
RECORD = "record"
_RECORD = re.compile(rf'^- {RECORD}: "(\d+)"$', re.MULTILINE)


def _asked(prompt: str) -> str:
    return prompt.partition("\n\nQuestion: ")[2]


def endpoint(questions: list[Scalar], predictions: Array) -> Starlette:
    by_wording: dict[str, list[int]] = {}
    for number, question in enumerate(questions):
        by_wording.setdefault(_asked(prompts.build(question, {}, []).user), []).append(number)

    def predict(prompt: str) -> dict[str, Any]:
        recorded = predictions[int(_RECORD.findall(prompt)[0])]
        # Some questions share their wording, but nobody has a recording for both.
        number = next(
            (candidate for candidate in by_wording[_asked(prompt)] if not math.isnan(recorded[candidate])), None
        )
        return _choice(None, 0) if number is None else _choice(questions[number], recorded[number])

    async def complete(request: Request) -> JSONResponse:
        prompt = (await request.json())["messages"][-1]["content"]
        choice = predict(prompt) if _RECORD.search(prompt) else open_answers.model_reply(prompt)
        return JSONResponse({"choices": [choice], "usage": {"prompt_tokens": len(prompt) // 4, "completion_tokens": 6}})

    return Starlette(routes=[Route("/v1/chat/completions", complete, methods=["POST"])])


def _choice(question: Scalar | None, value: float) -> dict[str, Any]:
    """Make a model's reply. A recording between two options is played as the logprobs whose expected value it is."""
    answer: float | None = value if question else None
    logprobs = None
    if question and question.options:
        below = max(v for v in question.places if v <= value)
        above = min(v for v in question.places if v >= value)
        answer = question.places[below if value - below <= above - value else above]
        if below != above:
            shares = {below: (above - value) / (above - below), above: (value - below) / (above - below)}
            top = [{"token": str(question.places[end]), "logprob": math.log(share)} for end, share in shares.items()]
            logprobs = {
                "content": [{"token": '{"answer": '}, {"token": str(answer), "top_logprobs": top}, {"token": "}"}]
            }
    return {"message": {"content": json.dumps({"answer": answer})}, "finish_reason": "stop", "logprobs": logprobs}
