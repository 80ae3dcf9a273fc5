"""What the engine is given about one question."""

from dataclasses import dataclass, field

from fieldwise.stats.arrays import Array


@dataclass(frozen=True)
class Choices:
    """Answers that fall into a few classes, as those to a single choice do. They are summed by class."""

    chosen: Array  # the class of each person who was asked
    figures: Array  # what each class counts as, with a row for each class and a column for each figure


@dataclass(frozen=True)
class Predictor:
    """Something that is known of people whether or not they were asked, and that goes with their answers.

    It adds a slope times (its mean in the population − its mean in the sample) to an estimate. Both means stand for
    the same people, so the term adds no bias, whatever the predictor is worth. Arrays are indexed by person.
    """

    values: Array  # a row for each figure, or one row for them all; 0 where it is not known
    loadings: Array  # what each figure multiplies its row by
    is_known: Array
    sample: Array  # the weights of the people who were asked
    population: Array  # the weights of the people whom they are compared with
    # A predictor with a pool is compared with people who were not asked, and the estimator chooses its slope, λ.
    # Any other is known for everyone and has been fitted to these answers, so its slope, β, is expected to be 1.
    has_pool: bool = False


@dataclass(frozen=True)
class Block:
    """Some figures that rest on the same people. They are on the unit scale."""

    asked: Array  # people's numbers, in order of arrival; the next three are in the same order
    weight: Array
    answered: Array
    answers: Choices | Array  # an array has a row for each figure, and 0 where there is no answer
    # Each is credited only with what those before it do not know. Only the last may have a pool.
    predictors: list[Predictor] = field(default_factory=list)
    # If the draw spread the question evenly over the field: the survey weights of all who could draw it, by person.
    spread_over: Array | None = None

    @property
    def figures(self) -> int:
        return self.answers.figures.shape[1] if isinstance(self.answers, Choices) else len(self.answers)
