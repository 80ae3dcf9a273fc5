"""The elicitation paper's relational graph network over members, attribute levels and options. It needs torch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from fieldwise.panels.interface import UNKNOWN, Members, Options, Trained
from fieldwise.stats.arrays import Array

WIDTH = 64
LAYERS = 2
DROPOUT = 0.1
EPOCHS = 500
BATCH = 2048
LEARNING_RATE = 2e-3
DECAY = 1e-4
RELATIONS = 7  # There is a loop on each of the three kinds of node, and both ways along each of the two kinds of edge.


def _mean(edges: Any, values: Any) -> Any:
    return edges @ values / edges.sum(dim=1, keepdim=True).clamp(min=1)


def _pass_messages(weights: dict[str, Any], has: Any, chose: Any, keep: Any = lambda state: state) -> tuple[Any, Any]:
    """Return the last layer's embeddings of the members and of the options."""
    members = torch.ones(len(has), WIDTH)
    levels = weights["levels"].reshape(-1, WIDTH)
    options = weights["options"]
    for layer, w in enumerate(weights["relations"]):
        members, levels, options = (
            members @ w[0] + _mean(has, levels) @ w[1] + _mean(chose, options) @ w[2],
            levels @ w[3] + _mean(has.T, members) @ w[4],
            options @ w[5] + _mean(chose.T, members) @ w[6],
        )
        if layer < LAYERS - 1:
            members, levels, options = (keep(torch.relu(state)) for state in (members, levels, options))
    return members, options


def _logits(weights: dict[str, Any], members: Any, options: Any) -> Any:
    return members @ options.T * torch.exp(-weights["temperature"])


def _masked(answers: Array, rng: np.random.Generator) -> Array:
    """Hide answers for training, in the paper's three groups: all answers shown, half shown, and none.

    A panel has answers to a few questions only, so each epoch also hides whole questions, which the paper does not.
    """
    shown = rng.random(answers.shape) < rng.choice([1, 0.5, 0], (len(answers), 1))
    return np.where(shown & (rng.random(answers.shape[1]) < rng.random() ** 2), answers, UNKNOWN)


class GraphNetwork(Trained):
    @staticmethod
    def _fit(options: Options, attributes: Array, answers: Array, rng: np.random.Generator) -> dict[str, Array]:
        start = {
            "levels": rng.normal(0, 1, (attributes.shape[1], WIDTH)),
            "options": rng.normal(0, 1, (len(options.question), WIDTH)),
            "relations": rng.normal(0, WIDTH**-0.5, (LAYERS, RELATIONS, WIDTH, WIDTH)),
            "temperature": np.log([WIDTH / 4]),
        }
        weights = {name: torch.tensor(array, dtype=torch.float32, requires_grad=True) for name, array in start.items()}
        optimiser = torch.optim.AdamW(weights.values(), LEARNING_RATE, weight_decay=DECAY)
        question = torch.tensor(options.question)

        def dropout(state: Any) -> Any:
            return state * torch.tensor(rng.random(state.shape, np.float32) > DROPOUT) / (1 - DROPOUT)

        for _ in range(EPOCHS):
            rows = rng.permutation(len(answers))[:BATCH]
            every, shown = (
                torch.tensor(options.chosen(a).toarray()) for a in (answers[rows], _masked(answers[rows], rng))
            )
            logits = _logits(weights, *_pass_messages(weights, torch.tensor(attributes[rows]), shown, dropout)).clamp(
                -30, 30
            )
            totals = torch.zeros(len(rows), len(options.sizes)).index_add(1, question, logits.exp())
            hidden = every - shown
            loss = (hidden * (totals[:, question].log() - logits)).sum() / hidden.sum().clamp(min=1)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        return {name: tensor.detach().numpy() for name, tensor in weights.items()}

    def _embeddings(self, members: Members) -> tuple[dict[str, Any], Any, Any]:
        weights = {name: torch.tensor(array) for name, array in self.arrays.items()}
        edges = members.encoded(self.personas), self.options.chosen(members.answers).toarray()
        return weights, *_pass_messages(weights, *map(torch.tensor, edges))

    def predict(self, members: Members, questions: Sequence[int]) -> list[Array]:
        logits = _logits(*self._embeddings(members))
        return [logits[:, self.options.of(question)].softmax(dim=1).numpy() for question in questions]

    def embed(self, members: Members, targets: Sequence[int]) -> Array:
        return np.asarray(self._embeddings(members)[1].numpy())
