"""Keep what the frame knows of one open question. It is read once, and then only where it has changed."""

from typing import Any

import numpy as np
import sqlalchemy as sa

from fieldwise.db import tables
from fieldwise.questionnaire.codeframes import folded
from fieldwise.records.code_rows import Check, digest_of
from fieldwise.records.coded import NO_CODES, CodedAnswers, CodeSet
from fieldwise.records.scan import Scan
from fieldwise.stats.arrays import Array
from fieldwise.studies.codings import Coding
from fieldwise.studies.study import Study

TEXT = np.dtype([("digest", np.int64), ("wording", np.int64), ("words", np.int32)])
MODEL = np.dtype([("digest", np.int64), ("code_set", np.int32), ("unsure", bool), ("has_failed", bool)])
QUEUE = np.dtype(
    [("digest", np.int64), ("rate", float), ("place", float), ("entered", np.int64), ("held_until", float)]
)


class CodeCache:
    """Its arrays are indexed by person."""

    def __init__(self, question: int) -> None:
        self._question = question
        self._tick = -1
        self._texts = np.zeros(1, TEXT)
        self._model = np.zeros(1, MODEL)
        self._queue = np.zeros(1, QUEUE)
        self._code_sets = {NO_CODES: 0}
        self._histories: dict[int, list[Check]] = {}
        self._snapshot: CodedAnswers | None = None

    def make_room(self, size: int) -> None:
        """Prepare for some people to be read again, of whom none has a number as high as `size`."""
        self._texts, self._model, self._queue = (
            np.append(array, np.zeros(size - len(array), array.dtype))
            for array in (self._texts, self._model, self._queue)
        )
        self._snapshot = None

    def note_texts(self, study: Study, people: Array, texts: dict[int, str]) -> None:
        """Note what some people have written. Those who are not in `texts` have no answer."""
        described = {
            text: (digest_of(study, text), hash(folded(text)), len(text.split())) for text in set(texts.values())
        }
        self._texts[people] = 0
        self._texts[list(texts)] = [described[text] for text in texts.values()]

    def snapshot(self, scan: Scan, coding: Coding, counted: Array) -> CodedAnswers:
        if self._tick != scan.reader.row.tick:
            self._read_model(scan)
            self._read_checks(scan)
            self._tick = scan.reader.row.tick
        if self._snapshot is None or self._snapshot.coding != coding:
            self._snapshot = self._made(coding, counted)
        return self._snapshot

    def _changed(self, scan: Scan, table: sa.Table, *columns: Any) -> list[Any]:
        is_new = (table.c.question == self._question) & (table.c.tick > self._tick)
        found = scan.columns(table, is_new, table.c.person, table.c.digest, *columns)
        if len(found[0]):
            self._snapshot = None
        return found

    def _read_model(self, scan: Scan) -> None:
        c = tables.model_codes.c
        flags = (sa.cast(flag, sa.Integer) for flag in (c.unsure, c.state == "failed"))
        person, digest, edition, codes, *flagged = self._changed(scan, tables.model_codes, c.edition, c.codes, *flags)
        known = self._code_sets
        code_sets = map(CodeSet, edition.tolist(), map(tuple, codes))
        places = [known.setdefault(code_set, len(known)) for code_set in code_sets]
        for name, values in zip(MODEL.names or (), (digest, places, *flagged), strict=True):
            self._model[name][person] = values

    def _read_checks(self, scan: Scan) -> None:
        c = tables.checks.c
        person, *in_queue, histories = self._changed(
            scan, tables.checks, c.rate, c.place, c.entered, c.held_until, c.history
        )
        for name, values in zip(QUEUE.names or (), in_queue, strict=True):
            self._queue[name][person] = values
        for number, history in zip(person.tolist(), histories, strict=True):
            if history:
                self._histories[number] = history
            else:
                self._histories.pop(number, None)

    def _made(self, coding: Coding, counted: Array) -> CodedAnswers:
        person = np.flatnonzero(counted & (self._texts["digest"] > 0))
        texts = self._texts[person]
        model = self._model[person]
        queue = self._queue[person]
        # A row about a text that has since been corrected counts for nothing.
        for rows in (model, queue):
            rows[rows["digest"] != texts["digest"]] = 0
        row_of = np.full(len(counted), -1)
        row_of[person] = np.where(queue["digest"] > 0, np.arange(len(person)), -1)
        histories = zip(row_of[list(self._histories)].tolist(), self._histories.values(), strict=True)
        return CodedAnswers(
            coding=coding,
            person=person,
            digest=texts["digest"],
            wording=texts["wording"],
            words=texts["words"],
            code_sets=list(self._code_sets),
            model_set=model["code_set"],
            unsure=model["unsure"],
            has_failed=model["has_failed"],
            rate=queue["rate"],
            place=queue["place"],
            entered=queue["entered"],
            held_until=queue["held_until"],
            histories={row: history for row, history in histories if row >= 0},
        )
