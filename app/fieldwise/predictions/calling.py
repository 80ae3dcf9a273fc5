"""Make one call to a model, and decide what its failure means."""

import asyncio
import email.utils
import re
import time
from functools import cache
from ssl import SSLContext
from typing import Any

import httpx
import pydantic_core

from fieldwise.predictions import replies
from fieldwise.predictions.providers import FEW_LOGPROBS, UNNAMED, Request, after_refusal
from fieldwise.predictions.replies import Result, dig

LONGEST_WAIT = 3600

NO_MONEY = re.compile(
    r"insufficient_quota|billing_error|billing_hard_limit|credit balance|spend limit|usage limits|key limit exceeded"
)
BAD_KEY = re.compile(r"api[ _-]key")
NO_MODEL = re.compile(r"model_not_found|deploymentnotfound|not a valid model|invalid model|unknown model")
FILTERED = re.compile(r"content_filter|content_policy|invalid_prompt|moderation")
TOO_LONG = re.compile(r"context[ _](length|size|window)|too long|request_too_large|maximum number of tokens")
PARAMETERS = {
    "logprobs": "logprob",
    "temperature": "temperature",
    "reasoning_effort": r"reasoning_effort|reasoning effort|think value",
    "chat_template_kwargs": "chat_template_kwargs",
    "max_tokens": "max_completion_tokens",
    "schema": r"response_format|response_schema|json_schema|output_config|structured output|output format",
}


@cache
def _certificates() -> SSLContext:
    return httpx.create_ssl_context()  # The certificates are slow to load, so they are loaded once.


def new_client() -> httpx.AsyncClient:
    return httpx.AsyncClient(verify=_certificates())


async def call(client: httpx.AsyncClient, request: Request) -> Result:
    model = request.model
    if model.context_tokens and request.prompt.tokens > model.context_tokens:
        return Result("failed", "too_long")
    try:
        # The limit that httpx has of its own restarts with every byte.
        async with asyncio.timeout(model.timeout_seconds):
            timeout = httpx.Timeout(None, connect=min(10, model.timeout_seconds / 2))
            response = await client.post(request.url, json=request.body, headers=request.headers, timeout=timeout)
    except TimeoutError:
        return Result("retry", "timeout", f"no reply within {model.timeout_seconds:g} seconds", billed=True)
    except (httpx.LocalProtocolError, httpx.InvalidURL, UnicodeEncodeError):
        return Result("hold", "bad_settings", "its key or base_url holds characters that cannot be sent")
    except httpx.HTTPError as error:
        return Result("retry", "connection", f"the endpoint cannot be reached ({type(error).__name__})")
    return interpret(request, response)


def interpret(request: Request, response: httpx.Response) -> Result:
    try:
        body: Any = pydantic_core.from_json(response.content)
    except ValueError:
        body = None
    body = dig(body, 0) if isinstance(body, list) else body
    # OpenRouter can put an error inside a 200.
    error = dig(body, "error") or dig(body, "choices", 0, "error")
    status = response.status_code
    if response.is_success and not error:
        if isinstance(body, dict) and ("content" if request.anthropic else "choices") in body:
            return replies.read(request, body)
        return Result("retry", "bad_reply", "the reply is not a completion; check base_url and provider")
    if response.is_success:
        status = code if isinstance(code := dig(error, "code"), int) else 502
    return _failure(request, status, str(error or response.text[:2000]).lower(), _retry_after(response.headers, error))


def _failure(request: Request, status: int, text: str, wait: float | None) -> Result:
    if status == 402 or (status in (400, 403, 429) and NO_MONEY.search(text)):
        return Result("hold", "no_money", f"the provider's quota, credit or spend limit is used up (HTTP {status})")
    if status == 429:
        return Result("retry", "rate_limited", "the provider's rate limit was reached (HTTP 429)", wait=wait)
    if status in (408, 409) or status >= 500:
        return Result("retry", "server_error", f"the endpoint is failing (HTTP {status})", wait=wait)
    if FILTERED.search(text):
        return Result("failed", "filtered")
    if status == 401 or BAD_KEY.search(text):
        return Result("hold", "unauthorized", f"the endpoint refuses the API key (HTTP {status})")
    if status == 413 or TOO_LONG.search(text):
        return Result("failed", "too_long")
    if "model output limit was reached" in text:  # Azure's word for a reasoning model's cut-off, which it has run
        tokens = request.prompt.tokens, request.model.max_output_tokens
        return Result("failed", "cut_off", billed=True, input_tokens=tokens[0], output_tokens=tokens[1])
    # OpenRouter does not say which parameter it cannot serve.
    if "no endpoints found that" in text and after_refusal(request.features, UNNAMED) != list(request.features):
        return Result("unsupported", UNNAMED, f"the endpoint refuses one of the parameters (HTTP {status})")
    if "top_logprobs" in text and request.wants_logprobs and FEW_LOGPROBS not in request.features:
        return Result("unsupported", "top_logprobs", f"the endpoint refuses so many logprobs (HTTP {status})")
    named = [feature for feature, words in PARAMETERS.items() if re.search(words, text)]
    for feature in named:
        if feature in request.features:
            return Result("unsupported", feature, f"the endpoint refuses the parameter for {feature} (HTTP {status})")
    if status == 403:
        return Result("hold", "unauthorized", "the endpoint refuses the API key (HTTP 403)")
    if status in (404, 405) or status < 400 or NO_MODEL.search(text):
        return Result("hold", "unknown_model", f"the endpoint has no such model or path (HTTP {status})")
    return Result("rejected", "rejected", f"the endpoint rejects the request (HTTP {status})")


def _retry_after(headers: httpx.Headers, error: Any) -> float | None:
    readers = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: email.utils.parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
        lambda: max(
            float(detail["retryDelay"].removesuffix("s")) for detail in error["details"] if "retryDelay" in detail
        ),
    )
    for reader in readers:
        try:
            seconds: float = reader()  # type: ignore[no-untyped-call]
        except (KeyError, ValueError, OverflowError, TypeError, AttributeError):
            continue
        if seconds >= 0:
            return min(seconds, LONGEST_WAIT)
    return None
