"""Tune an adapter on a dataset's training people, and measure it on the test people. It needs the tuning extra."""

import shutil
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np

from fieldwise.errors import Invalid
from fieldwise.panels import adapters
from fieldwise.panels.elicitation import trainable
from fieldwise.panels.evaluation import PanelTrials
from fieldwise.panels.interface import UNKNOWN
from fieldwise.panels.language import LanguageModel
from fieldwise.panels.probes import Probes
from fieldwise.tuning import runs

CHECKED_ON = 5  # One training person in this many is kept for checking.
WORK = "training"  # Checkpoints go in this folder, inside the adapter's.


@dataclass
class Tuned:
    model: adapters.LocalModel
    experiment: PanelTrials
    out: Path

    @classmethod
    def of(cls, experiment: PanelTrials, name: str, schedule: adapters.Schedule, out: Path, at_once: int) -> "Tuned":
        if out.exists() and (out.is_file() or {path.name for path in out.iterdir()} - {WORK}):
            raise Invalid(f"--out: {out} is in use; name a new folder")
        if (Path(name) / "adapter_config.json").exists():
            raise Invalid("--model: this is an adapter; name its base model, or the whole one that --merge wrote")
        questions = experiment.questions
        rows = experiment.known.answers
        rows = np.random.default_rng(schedule.seed).permutation(rows[(rows != UNKNOWN).any(axis=1)])
        if len(rows) < CHECKED_ON or (experiment.test.answers == UNKNOWN).all():
            raise Invalid("answers.csv: it needs five training people, and a test person, who have chosen an option")
        adapters.require_few_options(questions)
        model = adapters.LocalModel(name)
        checked = len(rows) // CHECKED_ON
        words = repr([question.written for question in questions])
        runs.claim(out / WORK, asdict(schedule) | {"model": name}, rows.tobytes() + words.encode())
        model.tune(questions, rows[checked:], rows[:checked], schedule, out / WORK, at_once)
        return cls(model, experiment, out)

    def measure(self, count: int, seed: int, advance: Callable[[], None]) -> dict[str, dict[str, float]]:
        """Score the models on test answers. `advance` is called up to twice for each probe."""
        questions = self.experiment.questions
        probes = Probes(self.experiment.test, count, seed)
        ask = partial(self.model.ask, advance=advance)
        kind = trainable("latent-class")
        with self.model.model.disable_adapter():
            before = probes.measure(LanguageModel(questions, ask))
        classes = kind(questions, kind.train(questions, self.experiment.known, seed))
        return {
            "before": before,
            "after": probes.measure(LanguageModel(questions, ask)),
            "latent-class": probes.measure(classes),
            "latent-class, with no attributes": probes.measure(classes, attributes=False),
        }

    def save(self, merged: bool) -> None:
        self.model.save(self.out, merged)
        shutil.rmtree(self.out / WORK)
