"""A trained router, and its file: arrays and JSON in an .npz, with no pickle. An encoder has a folder beside it."""

import hashlib
import io
import re
import shutil
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from fieldwise import tuning
from fieldwise.errors import Invalid, quoted
from fieldwise.questionnaire.question import Question
from fieldwise.routing import embeddings, scorer
from fieldwise.settings import Endpoint
from fieldwise.stats.arrays import Array
from fieldwise.stats.personas import Personas
from fieldwise.studies.definitions import STUDY_ID

Objective = Literal["accuracy", "variance"]


class Action(BaseModel):
    name: str = Field(pattern=r"^[^/\\\x00]+$")
    model: str
    history_size: int | None = Field(None, ge=0, le=100)  # None: the whole history, unranked
    cost: float | None = Field(None, ge=0, allow_inf_nan=False)


class Card(BaseModel):
    format: Literal[1, 2] = 1  # The format is 2 if it has an encoder, which an earlier release would pass over.
    actions: list[Action] = Field(min_length=1)
    objective: Objective
    alpha: float
    personas: Personas
    depth: int  # The scorer sees this many earlier answers.
    embeddings: str | None
    questions: list[tuple[str, str]]  # Each is a question's id and wording.
    fixed: int  # This is the best single action.
    beats_fixed: bool  # This is judged on held-out people.
    encoder: str | None = Field(None, pattern="^[0-9a-f]{16}$")  # This is the digest of the encoder's folder.


def wording(question: Question) -> str:
    parts = [" ".join(question.text_or_id.split()), *(option.shown for option in question.scored)]
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]


def mark(person_id: str, question: Question) -> int:
    """Hash a person and a question that were used in training, so that the person's id need not be kept."""
    return int.from_bytes(hashlib.sha256(f"{wording(question)}{person_id}".encode()).digest()[:7])


def answer_code(question: str, answer: str) -> int:
    return zlib.crc32(f"{question}\0{answer}".encode()) % scorer.ANSWER_BUCKETS


def request_text(question: Question, attributes: Mapping[str, str], history: Sequence[Mapping[str, str]]) -> str:
    """Write what an encoder reads. A saved one has learnt this wording, so it must stay."""
    lines = [f"{name}: {value}" for name, value in sorted(attributes.items())]
    lines += [f"Asked: {earlier['question']} Said: {earlier['answer']}" for earlier in history]
    return "\n".join([*lines, f"Question: {question.text_or_id}", *(option.shown for option in question.scored)])


def digest_of(folder: Path) -> str:
    whole = hashlib.sha256()
    for path in sorted(file_path for file_path in folder.iterdir() if file_path.suffix in (".json", ".safetensors")):
        with path.open("rb") as file:
            if not path.name.startswith("."):
                whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()[:16]


def encoder_folder(path: Path, digest: str) -> Path:
    return path.with_suffix(f".encoder-{digest}")


@dataclass(frozen=True)
class Router:
    card: Card
    weights: scorer.NetworkWeights
    trained_on: Array  # These are sorted marks.
    fingerprint: str = ""
    encoder: Path | None = None

    @cached_property
    def _places(self) -> dict[object, int]:
        """Each question's place, by its id and wording or, failing that, by its wording alone."""
        places: dict[object, int] = {words: place for place, (_, words) in enumerate(self.card.questions)}
        return places | {pair: place for place, pair in enumerate(self.card.questions)}

    def place_of(self, question: Question) -> int | None:
        words = wording(question)
        return self._places.get((question.id, words), self._places.get(words))

    def has_seen(self, person_id: str, question: Question) -> bool:
        place = np.searchsorted(self.trained_on, seen := mark(person_id, question))
        return seen in self.trained_on[place : place + 1]

    def choose_all(self, requests: scorer.Requests) -> Array:
        if not self.card.beats_fixed:
            return np.full(len(requests.question), self.card.fixed)
        return np.asarray(scorer.predict(self.weights, requests).argmax(axis=1))

    def choose(
        self, source: Endpoint, question: Question, attributes: Mapping[str, str], history: Sequence[Mapping[str, str]]
    ) -> Action:
        """Choose an action for one request. A question that it was not trained on gets the best fixed action."""
        card = self.card
        place = self.place_of(question)
        if place is None:
            return card.actions[card.fixed]
        order, near = embeddings.ranked(source, question.text_or_id, [h["question"] for h in history], card.depth)
        if self.encoder and card.encoder:
            from fieldwise.routing import encoder

            text = request_text(
                question, attributes if card.objective == "accuracy" else {}, [history[n] for n in order]
            )
            return card.actions[int(encoder.load(self.encoder, card.encoder).scores([text]).argmax())]
        similarity = np.zeros((1, card.depth))
        code = np.full((1, card.depth), -1)
        similarity[0, : len(order)] = near
        code[0, : len(order)] = [answer_code(history[n]["question"], history[n]["answer"]) for n in order]
        request = scorer.Requests(card.personas.encode([attributes]), np.array([place]), similarity, code)
        return card.actions[int(self.choose_all(request)[0])]

    def save(self, path: Path, write_encoder: Callable[[Path], None] | None = None) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        described = self.card
        kept = None
        if write_encoder:
            write_encoder(written := encoder_folder(path, "part"))
            described = described.model_copy(update={"format": 2, "beats_fixed": True, "encoder": digest_of(written)})
            # An earlier copy may be damaged.
            shutil.rmtree(kept := encoder_folder(path, str(described.encoder)), ignore_errors=True)
            written.rename(kept)
        partial = path.with_suffix(".part")  # A worker must never read half a file.
        with partial.open("wb") as file:
            card = np.frombuffer(described.model_dump_json().encode(), np.uint8)
            np.savez_compressed(file, allow_pickle=False, card=card, trained_on=self.trained_on, **self.weights)
        partial.replace(path)
        for earlier in path.parent.glob(encoder_folder(path, "*").name):
            if earlier != kept and earlier.is_dir():
                shutil.rmtree(earlier)


def path_of(folder: Path, name: str) -> Path:
    if not re.fullmatch(STUDY_ID, name):
        raise Invalid(f"{quoted(name)} cannot name a router; use letters, digits, dots and hyphens", "model")
    return folder / f"{name}.npz"


def load(folder: Path, name: str) -> Router:
    path = path_of(folder, name)
    try:
        details = path.stat()
    except OSError:
        raise Invalid(
            f"the routers folder has no {path.name}; make it with `fieldwise router train`", "model"
        ) from None
    router = _load(path, details.st_mtime_ns, details.st_size)
    if router.encoder and not router.encoder.is_dir():
        raise Invalid(f"the routers folder has {path.name}, but not {router.encoder.name}; copy that too", "model")
    if router.encoder:
        tuning.require()
    return router


@lru_cache(maxsize=16)
def _load(path: Path, *version: int) -> Router:
    try:
        data = path.read_bytes()
        arrays = dict(np.load(io.BytesIO(data), allow_pickle=False))
        card = Card.model_validate_json(arrays.pop("card").tobytes())
        trained_on = arrays.pop("trained_on")
        last = np.array([len(card.questions) - 1])
        blank = np.zeros((1, card.depth), int)
        scores = scorer.predict(arrays, scorer.Requests(card.personas.encode([{}]), last, blank, blank))
        if (
            scores.shape[1] != len(card.actions)
            or not np.isfinite(scores).all()
            or not 0 <= card.fixed < len(card.actions)
        ):
            raise ValueError
    except Exception:  # Each of numpy, zipfile and zlib has its own ways of failing on a damaged file.
        raise Invalid(
            f"the router file {path.name} is damaged or from a newer Fieldwise; train it again", "model"
        ) from None
    return Router(
        card,
        arrays,
        trained_on,
        hashlib.sha256(data).hexdigest(),
        encoder_folder(path, card.encoder) if card.encoder else None,
    )
