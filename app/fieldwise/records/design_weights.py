"""Design weights: how many people each row of a question stands for, given how they were drawn. See docs/method.md."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from cachetools import LRUCache

from fieldwise.records.frame import Frame, QuestionRows, Reach
from fieldwise.records.sources import sources_of
from fieldwise.scheduling.priority import give_way
from fieldwise.stats.arrays import Array, ratio

# This many people of a pool together stand for those who arrived beside them.
SLICE = 5
# Once a file has answers for this share of the people who were not drawn, the rest are like people who skip.
NEARLY_ALL = 0.9
# With this many answers, what a file shows of a chance counts as much as what is supposed of it.
TRUST_IN_CHANCE = 5
# Each study's design weights are kept until they take this many bytes.
KEPT_BYTES = 50_000_000


@dataclass(frozen=True)
class Weighed:
    """A question's rows with their design weights."""

    column: QuestionRows
    answers: Array  # These are the design weights of the answers, by row.
    predictions: Array  # These are the design weights of the predictions, by row. A 0 leaves a row of the pool out.
    eligible: Array  # This and the next two are indexed by person.
    represented: Array  # The answers stand for these respondents.
    could_draw: Array  # These respondents had a chance of the question in our draw.
    is_unclear: bool  # The weights hang on what a file's blanks mean, and that is not known.
    left_out: Array  # These people's imported answers are not used, since they had no known chance.

    @cached_property
    def is_sampled(self) -> bool:
        """Whether the question was asked by chance, so that some answers stand for people who were not asked."""
        return bool((self.column.probability < 1).any() or self.answers.max(initial=1) > 1 + 1e-9)


class _Kept(LRUCache[int, Weighed]):
    def __init__(self) -> None:
        super().__init__(KEPT_BYTES, lambda rows: min(2 * rows.answers.nbytes + 3 * rows.eligible.nbytes, KEPT_BYTES))


def weighed(frame: Frame, question: int) -> Weighed:
    """Return a question's rows with their design weights. Every design weight in a figure or a file comes from here."""
    give_way()
    kept = frame.derived.get(_Kept)
    if question not in kept:
        kept[question] = _weighed(frame, question)
    return kept[question]


def _weighed(frame: Frame, question: int) -> Weighed:
    """Give each answer the weight 1 / P(asked), as Horvitz and Thompson (1952) do.

    The probability is that of our draw, or the one that a file states. Otherwise it is estimated within each part of
    the sample, as the share of its eligible people who were asked.
    """
    sources = sources_of(frame)
    respondent = frame.respondent
    reach, is_unclear = sources.standing(question)
    not_in_their_file = sources.without(question)
    column = _usable_rows(frame, question, not_in_their_file)
    chance = respondent & (reach == Reach.CHANCE)
    column, could_draw = _with_earlier_draws(frame, question, column, chance, respondent & (reach == Reach.NO_CHANCE))
    weight = _by_probability(frame, column, could_draw, reach)
    left_out = column.person[weight == 0]
    if len(left_out):  # The pool lacks those people too, so it no longer stands for all who were not asked.
        column = column.where(weight > 0)
        weight = weight[weight > 0]
        column = replace(column, f=column.f * np.nan)
    person = column.person
    in_file = sources.source >= 0
    drawn = column.drawn

    # Each part of the sample is stood for by its own answers: those who drew, an arg-max's people, and each file's.
    represented = could_draw | column.by_person(column.asked, len(respondent))
    represented[left_out] = True
    if (_is_stated(column, could_draw) & (weight > 1) & ~in_file[person]).any():
        represented |= respondent & (reach == Reach.NO_CHANCE)
    if (is_blank := reach == Reach.BLANK).any():
        is_blank &= ~sources.in_a_file_without(question)
        represented |= _weigh_files(frame, question, column, is_blank, weight)
    by_argmax = respondent & (reach == Reach.UNDRAWN) & ~in_file
    by_argmax[person[column.imported]] = False
    is_chosen = column.asked & by_argmax[person]
    is_mixed = drawn.any() or (column.asked & in_file[person]).any()
    if is_chosen.any() or not is_mixed:
        represented |= by_argmax
    if is_chosen.any() and is_mixed:
        weight[is_chosen] = by_argmax.sum() / is_chosen.sum()

    predictions = weight
    if (drawn.any() or (weight != 1).any()) and not np.isnan(column.f).all():
        may_be_pooled = represented & (chance | by_argmax)
        predictions = weigh_predictions(person, column.asked, weight, may_be_pooled, respondent, represented.sum())
    eligible = (respondent & (reach != Reach.INELIGIBLE)) | not_in_their_file
    return Weighed(column, weight, predictions, eligible, represented, could_draw, is_unclear, left_out)


def _usable_rows(frame: Frame, question: int, not_in_their_file: Array) -> QuestionRows:
    """Drop the rows of an uploaded pool that cannot be used, and of people who only seem to have been asked."""
    column = frame.rows_of(question)
    if not frame.uploads_usable[frame.study.unit_of[question]]:
        column = column.where(~frame.uploaded[column.person])
    # A file that gave fielded people another question of this unit has not asked them this one.
    is_added = column.imported & (sources_of(frame).source[column.person] < 0)
    if is_added.any() and not column.responded[is_added].any():
        column = column.where(~is_added)
    # A later file that opened a unit for someone did not ask them the questions that it lacks.
    is_skip = column.asked & ~column.responded
    if is_skip.any():
        column = column.where(~(is_skip & (frame.reach_of(question)[column.person] == Reach.BLANK)))
    return column.where(~(column.asked & not_in_their_file[column.person]))


def _is_stated(column: QuestionRows, could_draw: Array) -> Array:
    """Say which rows have their probability from a file. A file's word does not count for people in our own draw."""
    return np.asarray(column.imported & (column.probability > 0) & ~could_draw[column.person])


def _by_probability(frame: Frame, column: QuestionRows, could_draw: Array, reach: Array) -> Array:
    """Weight each row by one over its probability, in our draw or as its file states it.

    A later file may have answers of people who were not drawn. If it has nearly all of them, they stand for themselves.
    Otherwise nothing says that they are like the rest, for whom the drawn answers must still stand, so they get 0.
    """
    is_stated = _is_stated(column, could_draw)
    weight = np.ones(len(column.person))
    weight[column.drawn | is_stated] = 1 / column.probability[column.drawn | is_stated]
    parts = [(column.drawn, could_draw)]
    if is_stated.any():
        file = np.where(frame.respondent & (reach != Reach.INELIGIBLE), frame.file[frame.standing], -1)
        files = np.unique(file[column.person[is_stated]])
        parts += [(is_stated & (file[column.person] == number), file == number) for number in files[files >= 0]]
    for sampled, people in parts:
        recovered = column.imported & ~sampled & people[column.person]
        if recovered.any() and (weight[sampled] > 1).any():
            share = min(recovered.sum() / max(people.sum() - sampled.sum(), 1), 1)
            if share >= NEARLY_ALL:
                weight[sampled] = 1 + (weight[sampled] - 1) * (1 - share)
            else:
                weight[recovered] = 0
    return weight


def _with_earlier_draws(
    frame: Frame, question: int, column: QuestionRows, chance: Array, no_chance: Array
) -> tuple[QuestionRows, Array]:
    """Count in the people who drew a unit before this question joined it, if it was imported for them.

    If most of them have an answer, it is as if the question had been there from the start, and the rest of them have
    skipped it. This returns the rows with those skips, and everyone who could have drawn the question.
    """
    recovered = (column.drawn & no_chance[column.person]).sum()
    unit = frame.study.units[frame.study.unit_of[question]]
    first = next(number for number in unit.questions if number in frame.columns or number == question)
    if not recovered or first == question:
        return column, chance
    earlier = no_chance & (frame.reach_of(first) == Reach.CHANCE)
    drew = frame.columns[first]
    drew = drew.where(drew.drawn & earlier[drew.person])
    if 2 * recovered < len(drew.person):
        return column, chance
    lacking = drew.where(~np.isin(drew.person, column.person))
    size = len(lacking.person)
    skips = replace(
        lacking,
        y=np.full((size, column.y.shape[1]), np.nan),
        choice=np.full(size, -1, np.int16),
        f=np.full(size, np.nan),
        distribution=np.full((size, column.distribution.shape[1]), np.nan),
    )
    return QuestionRows.joined([column, skips]), chance | earlier


def _weigh_files(frame: Frame, question: int, column: QuestionRows, is_blank: Array, weight: Array) -> Array:
    """Make each file's answers stand also for its people who were not asked, and say who those people are.

    This changes `weight`, except in a file that states its probabilities.
    """
    sources = sources_of(frame)
    source_of_row = sources.source[column.person]
    represented = np.zeros(len(is_blank), bool)
    share_responding = _share_responding(frame, question)
    for source in np.unique(source_of_row[column.responded & (source_of_row >= 0)]):
        rows = column.asked & (source_of_row == source)
        not_asked = is_blank & (sources.source == source)
        represented |= not_asked
        if not (column.probability[rows] > 0).any():
            # In a file, someone who skipped a whole unit looks like someone who was not asked it.
            people = (np.count_nonzero(rows) + np.count_nonzero(not_asked)) * share_responding
            weight[rows] = _adding_up_to(people, _as_seen(sources.chance, column.person[rows], not_asked))
    return represented


def _as_seen(chance: Array, asked: Array, not_asked: Array) -> Array:
    """Weight the people `asked` by how many of those with the same supposed chance were in fact asked.

        weight = (people + TRUST_IN_CHANCE / expected chance) / (people asked + TRUST_IN_CHANCE)

    This is a weighting-class adjustment (Oh and Scheuren, 1983), shrunk towards the supposed chance. That chance can be
    wrong: in a file of only those who got some module, each person had less room for the others.
    """
    supposed = chance[asked]
    if supposed.min() == supposed.max():
        return np.asarray(1 / supposed)
    levels, which, counts = np.unique(supposed, return_inverse=True, return_counts=True)
    others = chance[not_asked]
    people = counts + np.array([np.count_nonzero(others == level) for level in levels])
    expected = np.minimum(levels * counts.sum() / (levels @ people), 1)
    return np.asarray((people + TRUST_IN_CHANCE / expected) / (counts + TRUST_IN_CHANCE))[which]


def _adding_up_to(total: float, weights: Array) -> Array:
    """Scale weights to a total, and keep each at 1 or more, since every answer stands at least for itself."""
    if total >= weights.sum():
        return np.asarray(weights * total / weights.sum())
    return np.asarray(1 + (weights - 1) * ratio(max(total - len(weights), 0), (weights - 1).sum()))


def _share_responding(frame: Frame, question: int) -> float:
    """Find the share of the people who drew the question's unit who answered anything in it."""
    drew = np.zeros(len(frame.counted), bool)
    responded = np.zeros(len(frame.counted), bool)
    for number in frame.study.units[frame.study.unit_of[question]].questions:
        if column := frame.rows_of(number) if number == question else frame.columns.get(number):
            drew[column.person[column.drawn]] = True
            responded[column.person[column.drawn & column.responded]] = True
    return float((responded.sum() + 10) / (drew.sum() + 10))  # The tens keep the first few people from deciding it.


def weigh_predictions(
    person: Array, asked: Array, weight: Array, may_be_pooled: Array, respondent: Array, everyone: int
) -> Array:
    """Weight the predictions so that the people asked and the pool stand for the same people.

    `person`, `asked` and `weight` are by row, and the next two by person. A row with the design weight w stands for w −
    1 people who were not asked, and our own pool is of those people. An uploaded pool is of `everyone`. If our own pool
    has the share s of the two pools' precision, then for someone who was asked

        weight of the prediction = s · (w − 1) + (1 − s) · w
    """
    unasked = may_be_pooled.copy()
    unasked[person[asked]] = False
    pooled = ~asked & may_be_pooled[person]
    uploaded = ~asked & ~respondent[person]
    own_precision = pooled.sum() * everyone
    own_share = float(ratio(own_precision, own_precision + uploaded.sum() * unasked.sum()))
    of_asked = own_share * (weight - 1) * may_be_pooled[person] + (1 - own_share) * weight
    predictions = np.where(asked, of_asked, uploaded * (1 - own_share) * everyone / max(uploaded.sum(), 1))
    if pooled.any():
        stands_for, last = _by_arrival(person[pooled], np.flatnonzero(unasked), whole=own_share < 1)
        predictions[pooled] = own_share * stands_for
        predictions[person > last] = 0
    return predictions


def _by_arrival(pool: Array, everyone: Array, whole: bool) -> tuple[Array, float]:
    """Find how many of `everyone` each member of a pool stands for, and the last person whom it can speak for.

    A pool that grew faster at some times than at others would otherwise lean to the people who came then.
    """
    places = np.searchsorted(everyone, pool)
    slices = np.minimum(np.arange(len(pool)) // SLICE, max(len(pool) // SLICE, 1) - 1)
    firsts = np.flatnonzero(np.diff(slices)) + 1
    end = len(everyone) if whole else min(places[-1] + 1 + SLICE * (places[-1] + 1) // len(pool), len(everyone))
    edges = np.concatenate([[0], (places[firsts - 1] + places[firsts] + 1) / 2, [end]])
    return (np.diff(edges) / np.bincount(slices))[slices], np.inf if end == len(everyone) else float(everyone[end - 1])
