"""The tallies as the moments that the statistics take."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from fieldwise.records.pool_check import PoolVerdict, check_upload
from fieldwise.records.tallies import ONE, Tallies
from fieldwise.stats.moments import Moments, Sample, Sums
from fieldwise.studies.study import Study

# Each item has sums of its answers, paired answers, paired predictions, predictions for those asked, and two pools.
PARTS = 6


class TallyMoments:
    """Reads the tallies of each question's active predictor version, or of `version` for all of them."""

    def __init__(self, study: Study, tallies: Tallies, version: int | None = None) -> None:
        self._study = study
        self._tallies = tallies
        self._version = version
        items = len(study.design.options)
        self._sums = np.zeros((items, PARTS, 3))
        self._cubes = np.zeros(items)
        self._products = np.zeros(items)
        self.update(study.items)

    def update(self, questions: Iterable[int]) -> None:
        for number in self._study.items.keys() & questions:
            version = self._study.active_version(number) if self._version is None else self._version
            answers = self._tallies.answers(number)
            predicted = self._tallies.predicted(number, version)
            parts = (
                answers.y,
                predicted.paired_y,
                predicted.paired_f,
                predicted.asked,
                predicted.respondent,
                predicted.upload,
            )
            items = self._study.items[number]
            for place, item in enumerate(range(items.start, items.stop)):
                self._sums[item] = [part.at(place) for part in parts]
                self._cubes[item] = answers.cubes.get(place, 0) / ONE**3
                self._products[item] = predicted.products.get(place, 0) / ONE**2

    def moments(self) -> tuple[Moments, PoolVerdict]:
        """Return the moments, whose pool is the respondents' own and the uploaded people where they may be used."""
        answers, paired_y, paired_f, asked, respondents, upload = (
            Sums(*sums) for sums in self._sums.transpose(1, 2, 0).copy()
        )
        moments = Moments.from_sums(answers, self._cubes, paired_y, paired_f, self._products, asked, respondents)
        uploaded = Sample.from_sums(upload)
        verdict = check_upload(self._study, self._tallies, moments.predictions, uploaded)
        pool = moments.pool.merged(uploaded.only(verdict.usable[self._study.design.unit]))
        return replace(moments, pool=pool), verdict
