"""The routing paper's own scorer: a fine-tuned encoder that reads a request's text. It needs the tuning extra."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from fieldwise.errors import Invalid
from fieldwise.routing import router, scorer
from fieldwise.stats.arrays import Array
from fieldwise.tuning import models, runs

# As in the paper.
LONGEST = 1250
BATCH = 12
LEARNING_RATE = 1e-4
ADAM_COPIES = 4  # Adam holds the weights, their gradients and two moments.


@dataclass
class Encoder:
    model: Any
    tokenizer: Any

    @classmethod
    def pretrained(cls, name: str, actions: int, seed: int) -> "Encoder":
        transformers.set_seed(seed)
        models.use_all_cores()
        kind = transformers.AutoModelForSequenceClassification
        return cls(*models.load(kind, name, copies=ADAM_COPIES, num_labels=actions))

    def tokens(self, text: str) -> dict[str, Any]:
        """Tokenise a text. A long text loses its start, so that the question is always read."""
        return dict(self.tokenizer(text, truncation=True, max_length=models.longest(self.model, LONGEST)))

    def scores(self, texts: Sequence[str], advance: Callable[[], None] = lambda: None) -> Array:
        """Score requests one at a time, so that a request's scores do not depend on what it came with."""
        by_text = {}
        self.model.eval()
        with torch.inference_mode(), models.mixed_precision(), models.watching_memory():
            for text in texts:
                if text not in by_text:
                    inputs = self.tokenizer.pad([self.tokens(text)], return_tensors="pt").to(models.DEVICE)
                    by_text[text] = self.model(**inputs).logits[0].float().cpu().numpy()
                advance()
        return np.array([by_text[text] for text in texts])

    def train(
        self,
        view: Callable[[int, np.random.Generator], str],
        scores: Array,
        epochs: int,
        folder: Path,
        at_once: int,
        seed: int,
    ) -> list[float]:
        """Fine-tune the encoder.

        `view` gives a request's text, perturbed. The first half of the epochs are the curriculum's.
        """
        rng = np.random.default_rng(seed)
        margins, targets = scorer.margins_and_targets(scores, rng)
        order = np.concatenate(
            [rng.permutation(scorer.admitted(margins, epoch, epochs // 2)) for epoch in range(epochs)]
        )

        def example(place: int) -> dict[str, Any]:
            row = order[place]
            return self.tokens(view(row, np.random.default_rng([seed, place]))) | {"labels": targets[row].tolist()}

        def loss(outputs: Any, labels: Any, **_: Any) -> Any:
            total = torch.nn.functional.smooth_l1_loss(outputs.logits.float(), labels, reduction="sum")
            return total / (BATCH * scores.shape[1])

        settings = {"learning_rate": LEARNING_RATE, "weight_decay": 0.01, "seed": seed, "compute_loss_func": loss}
        settings["data_collator"] = transformers.DataCollatorWithPadding(self.tokenizer)
        return runs.train(self.model, runs.Examples(len(order), example), folder, BATCH, at_once, **settings)

    def save(self, folder: Path) -> None:
        models.save(self.model, self.tokenizer, folder)


@lru_cache(maxsize=2)
def load(folder: Path, digest: str) -> Encoder:
    if router.digest_of(folder) != digest:
        raise Invalid(f"the router's folder {folder.name} is damaged; copy it again, or train it again", "model")
    return Encoder(*models.load(transformers.AutoModelForSequenceClassification, str(folder)))
