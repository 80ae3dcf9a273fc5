"""Read a model's successful reply: the answer, its distribution, or why there is none."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any, Literal

import pydantic_core

from fieldwise.predictions.prompts import Prompt, StructuredPrompt
from fieldwise.predictions.providers import Request

_OBJECT = re.compile(r'\{[^{}]*"answer"[^{}]*\}')
_BEFORE_ANSWER = re.compile(r'"answer"\s*:\s*')
LEAST_OPTION_MASS = 1e-6


@dataclass(frozen=True)
class Result:
    """What one call came to.

    done, failed   this item's outcome
    retry          a passing fault
    hold           the operator must act; no item is at fault
    rejected       a refusal of the request that names no cause we know
    unsupported    the endpoint refuses the parameter named in `outcome`
    unsent         the call was never made
    """

    action: Literal["done", "failed", "retry", "hold", "rejected", "unsupported", "unsent"]
    outcome: str
    cause: str = ""  # The cause is in our own words, since a provider's message can quote the key or the prompt.
    billed: bool = False
    wait: float | None = None
    value: float | None = None
    distribution: list[float] | None = None
    content: Any = None  # This is the reply to a structured prompt, as the prompt has read it.
    input_tokens: int = 0
    output_tokens: int = 0


def dig(data: Any, *path: str | int) -> Any:
    """Return data[a][b]…, or None if the reply has another shape."""
    try:
        for step in path:
            data = data[step]
    except (LookupError, TypeError):
        return None
    return data


def read(request: Request, body: Any) -> Result:
    def count(*names: str) -> int:
        counts = (dig(body, "usage", name) for name in names)
        return sum(number for number in counts if isinstance(number, int) and 0 <= number < 10**8)

    if request.anthropic:
        blocks = body["content"] if isinstance(body.get("content"), list) else []
        text = "".join(str(dig(block, "text")) for block in blocks if dig(block, "type") == "text")
        stop = body.get("stop_reason")
        tokens = None
        sent = count("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        received = count("output_tokens")
    else:
        choice = dig(body, "choices", 0)
        text = dig(choice, "message", "content")
        tokens = dig(choice, "logprobs", "content")
        stop = "refusal" if dig(choice, "message", "refusal") else dig(choice, "finish_reason")
        stop = stop if dig(choice, "message") or stop == "length" else "content_filter"
        sent = count("prompt_tokens")
        # Gemini leaves thinking out of completion_tokens, but not out of the total or the bill.
        received = max(count("completion_tokens"), count("total_tokens") - sent)
    text = text if isinstance(text, str) else ""
    return replace(
        _interpret(request, text, str(stop), tokens),
        billed=True,
        # Without a count the money limit would never be reached.
        input_tokens=sent or request.prompt.tokens,
        output_tokens=received or len(text) // 4,
    )


def _interpret(request: Request, text: str, stop: str, tokens: Any) -> Result:
    text = text.rpartition("</think>")[2]
    if stop == "refusal":
        return Result("failed", "refused")
    if stop.startswith("content_filter"):
        return Result("failed", "filtered")
    if stop in ("length", "max_tokens", "model_context_window_exceeded") or "<think>" in text:
        return Result("failed", "cut_off")
    if isinstance(request.prompt, StructuredPrompt):
        return _structured(request.prompt, text)
    return _predicted(request.prompt, text, tokens if request.wants_logprobs else None)


def _structured(prompt: StructuredPrompt, text: str) -> Result:
    try:
        # A model without a schema may wrap it in a code fence.
        reply = pydantic_core.from_json(text[text.index("{") : text.rindex("}") + 1])
    except ValueError:
        return Result("failed", "not_json")
    try:
        return Result("done", "ok", content=prompt.read(reply))
    except ValueError:
        return Result("failed", "not_an_option")


def _predicted(prompt: Prompt, text: str, tokens: Any) -> Result:
    try:
        (object_text,) = set(_OBJECT.findall(text))  # A model without a schema may wrap it in a code fence.
        answer = pydantic_core.from_json(object_text)["answer"]
    except (ValueError, KeyError):
        return Result("failed", "not_json")
    question = prompt.question
    if isinstance(answer, bool) or not isinstance(answer, int | float):
        return Result("failed", "not_an_option")
    options = len(question.scored)
    distribution = _distribution(tokens, int(answer), options) if answer in range(options) else None
    value = question.predicted(answer, distribution)
    if value is None:
        return Result("failed", "not_an_option")
    return Result("done", "ok", value=value, distribution=distribution)


def _distribution(tokens: Any, answer: int, options: int) -> list[float] | None:
    """Read the options' chances at the answer's token. They predate the schema's constraint, so the rest is dropped."""
    if not isinstance(tokens, list):
        return None
    texts = [str(dig(token, "token")) for token in tokens]
    markers = list(_BEFORE_ANSWER.finditer("".join(texts)))
    if not markers:
        return None
    position = markers[-1].end()
    place = 0
    while place < len(texts) and position >= len(texts[place]):
        position = position - len(texts[place])
        place = place + 1
    alternatives = dig(tokens, place, "top_logprobs")
    if not isinstance(alternatives, list):
        return None
    numbers = {str(number): number for number in range(options)}
    by_token = {str(dig(candidate, "token")): dig(candidate, "logprob") for candidate in [tokens[place], *alternatives]}
    mass = [0.0] * options
    for token, logprob in by_token.items():
        number = numbers.get(token.strip().lstrip('": ').rstrip("}\n "))
        if number is not None and isinstance(logprob, int | float) and logprob <= 0:
            mass[number] += math.exp(max(logprob, -700))
    total = sum(mass)
    return [chance / total for chance in mass] if mass[answer] and total > LEAST_OPTION_MASS else None
