"""Read a model's successful reply: the answer, its distribution, or why there is none."""

import math
import re
from dataclasses import dataclass
from typing import Any, Literal

import pydantic_core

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
    outcome, value, distribution = _interpret(request, text, str(stop), tokens)
    return Result(
        "done" if outcome == "ok" else "failed",
        outcome,
        billed=True,
        value=value,
        distribution=distribution,
        # Without a count the money limit would never be reached.
        input_tokens=sent or request.prompt.tokens,
        output_tokens=received or len(text) // 4,
    )


def _interpret(request: Request, text: str, stop: str, tokens: Any) -> tuple[str, float | None, list[float] | None]:
    text = text.rpartition("</think>")[2]
    if stop == "refusal":
        return "refused", None, None
    if stop.startswith("content_filter"):
        return "filtered", None, None
    if stop in ("length", "max_tokens", "model_context_window_exceeded") or "<think>" in text:
        return "cut_off", None, None
    try:
        (object_text,) = set(_OBJECT.findall(text))  # A model without a schema may wrap it in a code fence.
        answer = pydantic_core.from_json(object_text)["answer"]
    except (ValueError, KeyError):
        return "not_json", None, None
    question = request.prompt.question
    if isinstance(answer, bool) or not isinstance(answer, int | float):
        return "not_an_option", None, None
    options = len(question.scored)
    has_chances = request.wants_logprobs and answer in range(options)
    distribution = _distribution(tokens, int(answer), options) if has_chances else None
    value = question.predicted(answer, distribution)
    return ("not_an_option", None, None) if value is None else ("ok", value, distribution)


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
