"""What each row of a question stands for, given how its people were drawn. See docs/method.md."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from cachetools import LRUCache

from fieldwise.records.frame import Column, Frame, Reach
from fieldwise.records.sources import sources_of
from fieldwise.scheduling.priority import give_way
from fieldwise.stats.arrays import Array, ratio

SLICE = 5  # people in a pool, who together stand for those who arrived beside them
NEARLY_ALL = 0.9  # of the people who were not drawn; the rest are then like people who skip
TRUST_IN_CHANCE = 5  # answers; with so few, what a file shows of a chance counts as much as what is supposed
KEPT_BYTES = 50_000_000  # of weights, for each study


@dataclass(frozen=True)
class Weighed:
    """A question's rows with their design weights."""

    column: Column
    answers: Array  # by row, as is the next
    predictions: Array  # 0 leaves a row of the pool out
    eligible: Array  # by person, as are the next two
    represented: Array  # the respondents whom the answers stand for
    could_draw: Array  # those of them who had a chance of it in our draw
    is_unclear: bool  # whether the weights hang on what a file's blanks mean, and that is not known
    left_out: Array  # the people whose imported answers are not used, since they had no known chance

    @cached_property
    def is_sampled(self) -> bool:
        """Whether it was asked by chance, so that some answers stand for people who were not asked."""
        return bool((self.column.probability < 1).any() or self.answers.max(initial=1) > 1 + 1e-9)


class _Kept(LRUCache[int, Weighed]):
    def __init__(self) -> None:
        super().__init__(KEPT_BYTES, lambda each: min(2 * each.answers.nbytes + 3 * each.eligible.nbytes, KEPT_BYTES))


def weighed(frame: Frame, question: int) -> Weighed:
    give_way()
    kept = frame.derived.get(_Kept)
    if question not in kept:
        kept[question] = _weighed(frame, question)
    return kept[question]


def _weighed(frame: Frame, question: int) -> Weighed:
    sources = sources_of(frame)
    respondent = frame.respondent
    column = frame.columns[question]
    reach, is_unclear = sources.standing(question)
    if not frame.uploads_usable[frame.study.unit_of[question]]:
        column = column.where(~frame.uploaded[column.person])
    # A file that gave fielded people another question of this unit has not asked them this one.
    is_added = column.imported & (sources.source[column.person] < 0)
    if is_added.any() and not column.responded[is_added].any():
        column = column.where(~is_added)
    if (is_skip := column.asked & ~column.responded).any():
        # A later file that opened a unit for someone did not ask them the questions that it lacks.
        column = column.where(~(is_skip & (frame.reach_of(question)[column.person] == Reach.BLANK)))
    not_in_their_file = sources.without(question)
    column = column.where(~(column.asked & not_in_their_file[column.person]))
    chance = respondent & (reach == Reach.CHANCE)
    column, could_draw = _with_earlier_draws(frame, question, column, chance, respondent & (reach == Reach.NO_CHANCE))
    weight = _by_probability(frame, column, could_draw, reach)
    left_out = column.person[weight == 0]
    if len(left_out):  # the pool lacks those people too, so it no longer stands for all who were not asked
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


def _is_stated(column: Column, could_draw: Array) -> Array:
    """Which rows have their probability from a file. Its word does not count for people who were in our own draw."""
    return np.asarray(column.imported & (column.probability > 0) & ~could_draw[column.person])


def _by_probability(frame: Frame, column: Column, could_draw: Array, reach: Array) -> Array:
    """One over each row's probability, in our draw or as its file states it.

    A later file may have answers of people who were not drawn. If it has nearly all of them, they stand for themselves.
    Otherwise nothing says that they are like the rest, for whom the drawn answers must still stand, so they get 0.
    """
    is_stated = _is_stated(column, could_draw)
    weight = np.ones(len(column.person))
    weight[column.drawn | is_stated] = 1 / column.probability[column.drawn | is_stated]
    parts = [(column.drawn, could_draw)]
    if is_stated.any():
        file = np.where(frame.respondent & (reach != Reach.INELIGIBLE), frame.file[frame.kind], -1)
        files = np.unique(file[column.person[is_stated]])
        parts += [(is_stated & (file[column.person] == each), file == each) for each in files[files >= 0]]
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
    frame: Frame, question: int, column: Column, chance: Array, no_chance: Array
) -> tuple[Column, Array]:
    """A question that joined its unit late may have been imported for the people who drew the unit before.

    If most of them have it, it is as if it had been there from the start, and the rest of them have skipped it. This
    gives the column with those skips, and everyone who could have drawn it.
    """
    recovered = (column.drawn & no_chance[column.person]).sum()
    unit = frame.study.units[frame.study.unit_of[question]]
    first = next(number for number in unit.questions if number in frame.columns)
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
    return Column.joined([column, skips]), chance | earlier


def _weigh_files(frame: Frame, question: int, column: Column, is_blank: Array, weight: Array) -> Array:
    """Make each file's answers stand for its people who were not asked too, and give those people.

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
    """Weights for the people `asked`, which follow how many of those with each supposed chance were in fact asked.

    The supposed chances can be wrong. In a file of only those who got some module, each had less room for the others.
    """
    supposed = chance[asked]
    if supposed.min() == supposed.max():
        return np.asarray(1 / supposed)
    levels, which, counts = np.unique(supposed, return_inverse=True, return_counts=True)
    others = chance[not_asked]
    people = counts + np.array([np.count_nonzero(others == each) for each in levels])
    expected = np.minimum(levels * counts.sum() / (levels @ people), 1)
    return np.asarray((people + TRUST_IN_CHANCE / expected) / (counts + TRUST_IN_CHANCE))[which]


def _adding_up_to(total: float, weights: Array) -> Array:
    """Scale weights that are at least 1, and keep them so, since every answer stands for itself."""
    if total >= weights.sum():
        return np.asarray(weights * total / weights.sum())
    return np.asarray(1 + (weights - 1) * ratio(max(total - len(weights), 0), (weights - 1).sum()))


def _share_responding(frame: Frame, question: int) -> float:
    """Of the people who drew the question's unit, the share who answered anything in it."""
    drew, responded = np.zeros((2, len(frame.counted)), bool)
    for number in frame.study.units[frame.study.unit_of[question]].questions:
        if column := frame.columns.get(number):
            drew[column.person[column.drawn]] = True
            responded[column.person[column.drawn & column.responded]] = True
    return float((responded.sum() + 10) / (drew.sum() + 10))  # the tens keep the first few people from deciding it


def weigh_predictions(
    person: Array, asked: Array, weight: Array, may_be_pooled: Array, respondent: Array, everyone: int
) -> Array:
    """Weights under which the people asked and the pool stand for the same people. The first three are by row.

    A weight less 1 is how many people who were not asked a row stands for, and they are what our own pool is of. An
    uploaded pool is of `everyone`. The two are mixed by their precision.
    """
    unasked = may_be_pooled.copy()
    unasked[person[asked]] = False
    pooled = ~asked & may_be_pooled[person]
    uploaded = ~asked & ~respondent[person]
    own_precision = pooled.sum() * everyone
    own = float(ratio(own_precision, own_precision + uploaded.sum() * unasked.sum()))
    of_asked = own * (weight - 1) * may_be_pooled[person] + (1 - own) * weight
    predictions = np.where(asked, of_asked, uploaded * (1 - own) * everyone / max(uploaded.sum(), 1))
    if pooled.any():
        stands_for, last = _by_arrival(person[pooled], np.flatnonzero(unasked), whole=own < 1)
        predictions[pooled] = own * stands_for
        predictions[person > last] = 0
    return predictions


def _by_arrival(pool: Array, everyone: Array, whole: bool) -> tuple[Array, float]:
    """How many of `everyone` each member stands for, and the last person for whom the pool can speak.

    A pool that grew faster at some times than at others would otherwise lean to the people who came then.
    """
    places = np.searchsorted(everyone, pool)
    slices = np.minimum(np.arange(len(pool)) // SLICE, max(len(pool) // SLICE, 1) - 1)
    firsts = np.flatnonzero(np.diff(slices)) + 1
    end = len(everyone) if whole else min(places[-1] + 1 + SLICE * (places[-1] + 1) // len(pool), len(everyone))
    edges = np.concatenate([[0], (places[firsts - 1] + places[firsts] + 1) / 2, [end]])
    return (np.diff(edges) / np.bincount(slices))[slices], np.inf if end == len(everyone) else float(everyone[end - 1])
