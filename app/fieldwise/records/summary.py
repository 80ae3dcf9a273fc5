"""Turn stored tallies into the moments that the statistics take."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from fieldwise.records.pool_check import PoolVerdict, check_upload
from fieldwise.records.tallies import ONE, Tallies, centred
from fieldwise.stats.moments import Moments, Sample
from fieldwise.studies.study import Study

PARTS = ("paired_y", "paired_f", "asked", "respondent", "upload")


class Summary:
    """Uses each question's active predictor version, or `version` for all of them."""

    def __init__(self, study: Study, tallies: Tallies, version: int | None = None) -> None:
        self._study, self._tallies, self._version = study, tallies, version
        self._table = np.zeros((len(study.design.options), 5 + 3 * len(PARTS)))
        self.update(study.items)

    def update(self, questions: Iterable[int]) -> None:
        for number in questions:
            version = self._study.active_version(number) if self._version is None else self._version
            answers, predicted = self._tallies[f"answers:{number}"], self._tallies[f"predicted:{number}:{version}"]
            n, total, pairs = answers["y.n"], answers["y.sum0"], predicted["paired_y.n"]
            cubes = n * n * answers["cubes"] - 3 * n * total * answers["y.squares0"] + 2 * total**3
            items = self._study.items[number]
            for place in range(items.stop - items.start):
                both = predicted[f"paired_y.sum{place}"] * predicted[f"paired_f.sum{place}"]
                self._table[items.start + place] = (
                    cubes / (n * n * ONE**3) if n else 0,
                    (pairs * predicted[f"products{place}"] - both) / (pairs * ONE**2) if pairs else 0,
                    *centred(answers, "y", place),
                    *(figure for part in PARTS for figure in centred(predicted, part, place)),
                )

    def moments(self) -> tuple[Moments, PoolVerdict]:
        """The pool is the respondents' own, and the uploaded people wherever they may be used."""
        columns = self._table.T.copy()
        answers, paired_y, paired_f, asked, respondents, upload = (
            Sample(*columns[start : start + 3]) for start in range(2, len(columns), 3)
        )
        moments = Moments(answers, columns[0], paired_y, paired_f, columns[1], asked, respondents)
        verdict = check_upload(self._study, self._tallies, asked.merged(respondents), upload)
        return replace(moments, pool=respondents.merged(upload.only(verdict.usable[self._study.design.unit]))), verdict
