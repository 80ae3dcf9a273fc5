"""Rank a person's earlier answers by how like the target their questions are."""

import importlib.util
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

import httpx
import numpy as np
from cachetools import LRUCache

from fieldwise.errors import Invalid, Unavailable
from fieldwise.settings import SMALL_EMBEDDER, Endpoint
from fieldwise.stats.arrays import Array, ratio

BATCH = 32  # This is the most that text-embeddings-inference takes by default.

_known: LRUCache[tuple[str | None, str, str], Array] = LRUCache(20_000)
_turn = threading.Lock()


def require(source: Endpoint) -> None:
    if not source.base_url and not importlib.util.find_spec("fastembed"):
        raise Invalid(
            'ranking a history needs embeddings; in the checkout, run: pip install ".[embeddings]", or give '
            "[embeddings] a base_url in the settings"
        )


def embed(source: Endpoint, texts: Sequence[str]) -> Array:
    """Embed texts as vectors of unit length. A process embeds each text once."""
    with _turn:
        by_text = {text: _known.get((source.base_url, source.model, text)) for text in texts}
        new = [text for text, vector in by_text.items() if vector is None]
        for start in range(0, len(new), BATCH):
            batch = new[start : start + BATCH]
            vectors = _remote(source, batch) if source.base_url else np.array(list(_local(source).embed(batch)))
            vectors = ratio(vectors, np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
            for text, vector in zip(batch, vectors, strict=True):
                by_text[text] = _known[source.base_url, source.model, text] = vector
    return np.array([by_text[text] for text in texts])


def ranked(source: Endpoint, target: str, earlier: Sequence[str], most: int) -> tuple[list[int], Array]:
    """Return the places of the most similar questions, best first, and their cosine similarities."""
    if not earlier or not most:
        return [], np.zeros(0)
    vectors = embed(source, [target, *earlier])
    similarity = vectors[1:] @ vectors[0]
    order = np.argsort(-similarity.round(5), kind="stable")[:most]
    return order.tolist(), similarity[order]


def _remote(source: Endpoint, texts: list[str]) -> Array:
    headers = {"authorization": f"Bearer {source.key}"} if source.key else {}
    body = {"model": source.model, "input": [text or "?" for text in texts]}
    try:
        url = f"{str(source.base_url).rstrip('/')}/embeddings"
        reply = httpx.post(url, json=body, headers=headers, timeout=source.timeout_seconds).raise_for_status()
        rows = sorted(reply.json()["data"], key=lambda row: row.get("index", 0))
        return np.asarray_chkfinite([row["embedding"] for row in rows], float).reshape(len(texts), -1)
    except httpx.HTTPStatusError as error:
        raise Unavailable(f"the embeddings endpoint refuses (HTTP {error.response.status_code})") from None
    except (httpx.HTTPError, LookupError, TypeError, ValueError, AttributeError) as error:
        raise Unavailable(f"the embeddings endpoint gives no usable reply ({type(error).__name__})") from None


def _local(source: Endpoint) -> Any:
    require(source)
    try:
        return _loaded(source.model)
    except Exception as error:  # The library passes on whatever its download raised.
        raise Unavailable(f"the embedding model {source.model} cannot be loaded ({type(error).__name__})") from None


@cache
def _loaded(name: str) -> Any:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    if name == SMALL_EMBEDDER and name not in {
        supported["model"] for supported in TextEmbedding.list_supported_models()
    }:
        TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=384)
    return TextEmbedding(name, threads=1)
