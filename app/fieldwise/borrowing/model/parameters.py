"""A study's fitted model, as it is stored."""

from typing import Annotated

import numpy as np
from pydantic import BaseModel, PlainSerializer, PlainValidator

from fieldwise.borrowing.model.factors import Factors
from fieldwise.borrowing.model.inputs import Input
from fieldwise.stats.arrays import Array

FOLDS = 5

Numbers = Annotated[Array, PlainValidator(lambda values: np.asarray(values, float)), PlainSerializer(np.ndarray.tolist)]


def fold_of(people: Array) -> Array:
    """Steps of the golden ratio fill the folds evenly, and follow no rhythm in which people might arrive."""
    return np.asarray(people * 0.6180339887498949 % 1 * FOLDS, np.int8)


class Axes(BaseModel):
    """How a unit's measures become uncorrelated columns, and come back.

    Otherwise the factors would be spent on what a unit's questions share, which cannot predict another unit's.
    """

    unit: int
    questions: list[int]
    centre: Numbers
    forward: Numbers  # measures by columns
    back: Numbers  # columns by measures


class Fold(BaseModel):
    """Fitted to the people of the other folds. Its arrays are flat, so that an empty one keeps its shape."""

    inputs: list[int]
    intercept: Numbers
    slopes: Numbers
    loadings: Numbers
    noise: Numbers
    information: Numbers

    @classmethod
    def of(cls, factors: Factors) -> "Fold":
        """Rounding halves what is stored."""
        rounded = {name: np.round(values.astype(float), 6).ravel() for name, values in vars(factors).items()}
        return cls(**rounded | {"inputs": factors.inputs.tolist()})

    @property
    def factors(self) -> Factors:
        width = len(self.noise)
        slopes = self.slopes.reshape(width, len(self.inputs))
        loadings = self.loadings.reshape(width, -1)
        information = self.information.reshape(-1, loadings.shape[1], loadings.shape[1])
        return Factors(np.array(self.inputs, int), self.intercept, slopes, loadings, self.noise, information)


class Model(BaseModel):
    inputs: list[Input]
    centre: Numbers  # of the inputs' columns
    axes: list[Axes]
    folds: list[Fold]
    other_answers: bool  # false if only what is known before the draw may be used
    match_pairs: bool  # whether units differ in how often they are drawn together
    guard: float = 1
