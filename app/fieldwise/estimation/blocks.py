"""The input of the engine: one question's answers, weights and predictors."""

from dataclasses import dataclass, field

from fieldwise.stats.arrays import Array


@dataclass(frozen=True)
class ClassedAnswers:
    """Answers that fall into a few classes, as those to a single choice do. They are summed by class."""

    # This is the class of each person who was asked.
    chosen: Array
    # This says what each class counts as, with a row for each class and a column for each figure.
    figures: Array


@dataclass(frozen=True)
class Predictor:
    """Something that is known of people whether or not they were asked, and that goes with their answers.

    It adds a slope times (its mean in the population − its mean in the sample) to an estimate. Both means stand for
    the same people, so the term adds no bias, whatever the predictor is worth. Arrays are indexed by person.
    """

    # The values have a row for each figure, or one row for them all. They are 0 where they are not known.
    values: Array
    # Each figure multiplies its row of values by its loading.
    loadings: Array
    is_known: Array
    # These are the weights of the people who were asked.
    sample: Array
    # These are the weights of the people whom they are compared with.
    population: Array
    # A predictor with a pool is compared with people who were not asked, and the estimator chooses its slope, λ.
    # Any other is known for everyone and has been fitted to these answers, so its slope, β, is expected to be 1.
    has_pool: bool = False


@dataclass(frozen=True)
class Block:
    """Some figures that rest on the same people, such as one question's shares. Each is on the scale from 0 to 1."""

    # These are people's numbers, in order of arrival. The next three fields are in the same order.
    asked: Array
    weight: Array  # This is the design weight times the survey weight.
    answered: Array
    # An array of answers has a row for each figure, and 0 where there is no answer.
    answers: ClassedAnswers | Array
    # Each predictor is credited only with what those before it do not know. Only the last may have a pool.
    predictors: list[Predictor] = field(default_factory=list)
    # If the draw spread the question evenly over the field, these are the survey weights of all who could draw it.
    spread_over: Array | None = None

    @property
    def figures(self) -> int:
        return self.answers.figures.shape[1] if isinstance(self.answers, ClassedAnswers) else len(self.answers)
