"""A stored study at one revision. It never changes, so every thread can share it."""

import copy
import hashlib
from dataclasses import dataclass, field
from functools import cached_property

from fieldwise.studies.codings import Coding, Codings
from fieldwise.studies.definitions import SUPPLIED
from fieldwise.studies.layout import Layout
from fieldwise.studies.predictors import Predictors, PredictorVersion


@dataclass(frozen=True, eq=False)
class Study(Layout):
    pk: int = 0
    secret: str = ""
    revision: int = 0
    edition: int = 0  # This is the revision at which the definition last changed.
    predictors: Predictors = field(default_factory=Predictors)
    keys: frozenset[str] = frozenset()  # These are the ids of the keys that are not revoked.
    codings: Codings = field(default_factory=Codings)

    @cached_property
    def coded(self) -> dict[int, Coding]:
        by_id = self.codings.by_question
        return {number: by_id[self.questions[number].id] for number in self.open_questions_named(by_id)}

    @cached_property
    def version(self) -> int:
        """The predictor version under which new predictions are made."""
        return len(self.predictors.versions) - 1

    @property
    def predictor(self) -> PredictorVersion | None:
        return self.predictors.versions[-1]

    @cached_property
    def queue(self) -> str | None:
        """The queue in which new predictions wait, or None if the workers make none for this study."""
        return self.predictor.queue if self.predictor and self.predictor.model != SUPPLIED else None

    def at(self, revision: int, predictors: Predictors, keys: frozenset[str], codings: Codings) -> "Study":
        """Make a later revision of the same definition, which keeps all that has been worked out from it."""
        later = copy.copy(self)
        vars(later).update(revision=revision, predictors=predictors, keys=keys, codings=codings)
        for name in ("version", "queue", "coded", "tabled"):
            vars(later).pop(name, None)
        return later

    def as_edition(self, edition: int) -> "Study":
        later = copy.copy(self)
        vars(later).update(edition=edition, revision=-1)
        return later

    def laid_out(self) -> "Study":
        """Return the study with its slow parts worked out, so that no lock need be held meanwhile."""
        _ = self.design, self.skip_logic.plain, self.pooled, self.stopped, self.is_interview
        return self

    def is_of(self, pk: int, secret: str) -> bool:
        """Whether this is the study with that row and secret.

        An id can be used again, and a study restored from a backup has its old secret too.
        """
        return (self.pk, self.secret) == (pk, secret)

    def active_version(self, question: int) -> int:
        return self.predictors.active.get(question, self.version)

    def keyed_hash(self, text: str) -> str:
        return hashlib.blake2b(text.encode(), key=self.secret.encode(), digest_size=12).hexdigest()

    def personal_token(self, person_id: str) -> str:
        """Make the secret in a person's own link.

        It is hashed apart from `keyed_hash`, so that no id can give it away.
        """
        key = self.secret.encode()
        return hashlib.blake2b(person_id.encode(), key=key, person=b"personal link", digest_size=16).hexdigest()

    @cached_property
    def first_rank(self) -> str:
        """Every rank in this study starts with this, so that they lie together in one index."""
        return self.keyed_hash("")[:12]

    def rank(self, person_id: str) -> str:
        """Return a person's key in look-ups. It puts people in a random order, and is all that erasure keeps."""
        return self.first_rank + self.keyed_hash(person_id)
