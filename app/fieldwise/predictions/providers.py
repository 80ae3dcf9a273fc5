"""Requests, as each provider wants them."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from fieldwise.db.engine import to_json
from fieldwise.predictions.prompts import TEMPLATE, AnyPrompt, Prompt
from fieldwise.settings import Model, Provider

MOST_OPTIONS_WITH_LOGPROBS = 10  # "10" can be two tokens

# Optional parameters. An endpoint's refusal drops one, until its first accepted request freezes the set.
_COMMON = ["temperature", "schema"]
FEATURES: dict[Provider, list[str]] = {
    "compatible": [*_COMMON, "logprobs", "max_tokens"],
    "openai": [*_COMMON, "logprobs"],
    "azure": [*_COMMON, "logprobs"],
    "gemini": [*_COMMON, "max_tokens"],
    "openrouter": [*_COMMON, "logprobs", "max_tokens"],
    "vllm": [*_COMMON, "logprobs", "max_tokens", "chat_template_kwargs"],
    "ollama": [*_COMMON, "logprobs", "max_tokens", "reasoning_effort"],
    "llama.cpp": [*_COMMON, "logprobs", "max_tokens"],
    "anthropic": _COMMON,
}
UNNAMED = "some_parameter"
FEW_LOGPROBS = "few_logprobs"
# What to try leaving out when an endpoint does not say what it refuses: each alone, then each pair, and so on.
_SUSPECTS = ("logprobs", "schema", "temperature", "max_tokens")
_TRIES = [set(dropped) for size in range(len(_SUSPECTS) + 1) for dropped in combinations(_SUSPECTS, size)]


def after_refusal(features: Collection[str], refused: str) -> list[str]:
    """List the features to try after a refusal. They are the same as before if nothing is left to try."""
    if refused == "top_logprobs":
        return [*features, FEW_LOGPROBS]
    if refused != UNNAMED:
        return [feature for feature in features if feature != refused]
    left_out = _TRIES[min(_TRIES.index(set(_SUSPECTS).difference(features)) + 1, len(_TRIES) - 1)]
    return [feature for feature in dict.fromkeys([*features, *_SUSPECTS]) if feature not in left_out]


@dataclass(frozen=True)
class Request:
    model: Model
    prompt: AnyPrompt
    features: Collection[str]

    @property
    def anthropic(self) -> bool:
        return self.model.provider == "anthropic"

    @property
    def url(self) -> str:
        return f"{self.model.base_url}/{'messages' if self.anthropic else 'chat/completions'}"

    @property
    def headers(self) -> dict[str, str]:
        key = self.model.key
        headers = {"anthropic-version": "2023-06-01"} if self.anthropic else {}
        name = {"anthropic": "x-api-key", "azure": "api-key"}.get(self.model.provider)
        return headers | ({} if not key else {name: key} if name else {"authorization": f"Bearer {key}"})

    @property
    def wants_logprobs(self) -> bool:
        options = len(self.prompt.question.scored) if isinstance(self.prompt, Prompt) else 0
        return "logprobs" in self.features and 0 < options <= MOST_OPTIONS_WITH_LOGPROBS

    @property
    def body(self) -> dict[str, Any]:
        prompt = self.prompt
        user = {"role": "user", "content": self.prompt.user}
        optional: dict[str, dict[str, Any]] = {"temperature": {"temperature": 0}}
        body: dict[str, Any] = {"model": self.model.model}
        if self.anthropic:
            body |= {"system": prompt.system, "messages": [user], "max_tokens": self.model.max_output_tokens}
            schema = _without_longest_lists(prompt.schema)
            optional["schema"] = {"output_config": {"format": {"type": "json_schema", "schema": schema}}}
        else:
            limit = "max_tokens" if "max_tokens" in self.features else "max_completion_tokens"
            body |= {
                "messages": [{"role": "system", "content": prompt.system}, user],
                limit: self.model.max_output_tokens,
            }
            schema = {"name": "prediction", "strict": True, "schema": prompt.schema}
            alternatives = 5 if FEW_LOGPROBS in self.features else 20
            optional |= {
                "schema": {"response_format": {"type": "json_schema", "json_schema": schema}},
                "logprobs": {"logprobs": True, "top_logprobs": alternatives} if self.wants_logprobs else {},
                "chat_template_kwargs": {"chat_template_kwargs": {"enable_thinking": False}},
                "reasoning_effort": {"reasoning_effort": "none"},
            }
        if self.model.provider == "openrouter":
            body["provider"] = {"require_parameters": True}  # Without this, it would drop parameters without a word.
        for feature in self.features:
            body |= optional.get(feature, {})
        return body

    @property
    def digest(self) -> str:
        """A hash that is equal for requests that must get the same prediction.

        Values tell apart options that read alike.
        """
        assert isinstance(self.prompt, Prompt)
        question = self.prompt.question
        return _hash([self.url, self.body, list(question.places), question.nominal])


def _without_longest_lists(schema: dict[str, Any]) -> dict[str, Any]:
    """Take `maxItems` out of a JSON Schema, since Anthropic refuses it."""
    parts = ((name, part) for name, part in schema.items() if name != "maxItems")
    return {name: _without_longest_lists(part) if isinstance(part, dict) else part for name, part in parts}


def fingerprint(model: Model) -> str:
    """Hash what a model's name must go on meaning for its predictions to be comparable."""
    return _hash([TEMPLATE, model.provider, model.base_url, model.model, model.max_output_tokens])


def _hash(parts: list[Any]) -> str:
    return hashlib.blake2b(to_json(parts).encode(), digest_size=16).hexdigest()
