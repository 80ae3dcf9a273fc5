"""The operator's settings, from FIELDWISE_* variables and the settings file."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from fieldwise.errors import Invalid, invalid
from fieldwise.values import Schema, Url

Provider = Literal["compatible", "openai", "azure", "gemini", "openrouter", "vllm", "ollama", "llama.cpp", "anthropic"]
ModelName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]

SMALL_EMBEDDER = "Xenova/all-MiniLM-L6-v2"  # This is the ONNX export of sentence-transformers/all-MiniLM-L6-v2.
BASE_URLS: dict[Provider, str] = {
    "openai": "https://api.openai.com/v1",
    "gemini": "https://generativelanguage.googleapis.com/v1beta/openai",
    "openrouter": "https://openrouter.ai/api/v1",
    "anthropic": "https://api.anthropic.com/v1",
}


class Endpoint(Schema):
    model: str
    base_url: Url | None = None
    api_key: SecretStr | None = None
    api_key_env: str | None = None  # This is the name of the variable that holds the key.
    timeout_seconds: float = Field(60, gt=0)

    @property
    def key(self) -> str:
        return (self.api_key.get_secret_value() if self.api_key else os.environ.get(self.api_key_env or "", "")).strip()


class Model(Endpoint):
    provider: Provider = "compatible"
    input_price: float | None = Field(None, ge=0)  # Prices are for a million tokens.
    output_price: float | None = Field(None, ge=0)
    concurrency: int = Field(8, ge=1, le=4096)
    requests_per_minute: int | None = Field(None, ge=1)
    tokens_per_minute: int | None = Field(None, ge=1000)
    max_output_tokens: int = Field(1024, ge=8)
    context_tokens: int | None = Field(None, ge=64)  # Longer prompts fail here, since some servers cut them silently.

    @model_validator(mode="after")
    def _has_url(self) -> Self:
        self.base_url = (self.base_url or BASE_URLS.get(self.provider, "")).rstrip("/")
        if not self.base_url:
            raise ValueError(f"give a base_url for the provider {self.provider}")
        return self

    def price(self, input_tokens: float, output_tokens: float) -> float:
        return (input_tokens * (self.input_price or 0) + output_tokens * (self.output_price or 0)) / 1e6


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FIELDWISE_", env_ignore_empty=True, extra="forbid")

    database_url: str = "sqlite:///fieldwise.db"
    redis_url: Annotated[str, AfterValidator(lambda url: url.replace("redis+unix:", "unix:", 1))] | None = None
    admin_key: SecretStr | None = None
    llm_base_url: Url | None = None
    llm_model: str | None = None
    llm_api_key: SecretStr | None = None
    models: dict[ModelName, Model] = Field(default_factory=dict)
    embeddings: Endpoint = Endpoint(model=SMALL_EMBEDDER)  # The model is local unless it is given a base_url.
    routers: Path = Path("routers")
    public_url: Url | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    queue_limit: int = Field(1000, ge=1)  # This many field calls may wait in one process, for one study.

    @classmethod
    def settings_customise_sources(
        cls, settings_cls: type[BaseSettings], *sources: Any, **named: Any
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        # `load` passes the file's values as arguments, and variables take precedence over them.
        return named["env_settings"], named["init_settings"]

    @model_validator(mode="after")
    def _default_model(self) -> Self:
        if bool(self.llm_base_url) != bool(self.llm_model):
            raise ValueError("set both FIELDWISE_LLM_BASE_URL and FIELDWISE_LLM_MODEL, or neither")
        if self.llm_model:
            self.models["default"] = Model(model=self.llm_model, base_url=self.llm_base_url, api_key=self.llm_api_key)
        if "supplied" in self.models:
            raise ValueError("the model name 'supplied' is reserved; choose another")
        return self

    @classmethod
    def load(cls) -> Self:
        named = os.environ.get("FIELDWISE_CONFIG")
        path = Path(named or "fieldwise.toml")
        try:
            return cls(**(tomllib.loads(path.read_text("utf-8-sig")) if named or path.exists() else {}))
        except ValidationError as error:
            raise invalid(error.errors(), "settings: ") from None
        except (OSError, ValueError) as error:
            raise Invalid(f"cannot read the settings in {path}: {error}") from None

    def model(self, name: str) -> Model:
        if name not in self.models:
            known = ", ".join(self.models) or "none"
            raise Invalid(
                f"{name!r} is not in the operator's settings (they have: {known}); see docs/models.md", "model"
            )
        return self.models[name]
