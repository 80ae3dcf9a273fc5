"""A study's fitted model, as it is stored."""

from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator

from fieldwise.borrowing.model.factors import Factors
from fieldwise.borrowing.model.inputs import Input
from fieldwise.stats.arrays import Array

FOLDS = 5

Numbers = Annotated[Array, PlainValidator(lambda values: np.asarray(values, float)), PlainSerializer(np.ndarray.tolist)]


def fold_of(people: Array) -> Array:
    """Give each person a fold. Steps of the golden ratio fill the folds evenly, and follow no rhythm of arrivals."""
    return np.asarray(people * 0.6180339887498949 % 1 * FOLDS, np.int8)


class Axes(BaseModel):
    """How a unit's measures become uncorrelated columns, and come back.

    Otherwise the factors would be spent on what a unit's questions share, which cannot predict another unit's.
    """

    unit: int
    questions: list[int]
    centre: Numbers
    forward: Numbers  # This has a row for each measure and a column for each axis.
    back: Numbers  # This has a row for each axis and a column for each measure.


class Fold(BaseModel):
    """The model for one fold's people, fitted to those of the other folds. Flat arrays keep their shape when empty."""

    inputs: list[int]
    intercept: Numbers
    slopes: Numbers
    loadings: Numbers
    noise: Numbers
    information: Numbers

    @classmethod
    def of(cls, factors: Factors) -> "Fold":
        """Flatten a fit for storing. Rounding halves its size."""
        rounded = {name: np.round(values.astype(float), 6).ravel() for name, values in vars(factors).items()}
        return cls(**rounded | {"inputs": factors.inputs.tolist()})

    @property
    def factors(self) -> Factors:
        width = len(self.noise)
        slopes = self.slopes.reshape(width, len(self.inputs))
        loadings = self.loadings.reshape(width, -1)
        information = self.information.reshape(-1, loadings.shape[1], loadings.shape[1])
        return Factors(np.array(self.inputs, int), self.intercept, slopes, loadings, self.noise, information)


class BorrowingModel(BaseModel):
    """All that is stored of a fit. Its JSON is a stored format, so its fields keep their names there."""

    model_config = ConfigDict(serialize_by_alias=True)

    inputs: list[Input]
    centre: Numbers  # This is the mean of each column of x.
    axes: list[Axes]
    folds: list[Fold]
    other_answers: bool  # This is false if only what is known before the draw may be used.
    match_pairs: bool  # This is true if units differ in how often they are drawn together.
    shrinkage: float = Field(default=1, alias="guard")  # Every prediction is multiplied by this.
