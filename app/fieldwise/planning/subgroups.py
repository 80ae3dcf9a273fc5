"""The subgroups that a plan names, each with the columns that it would be modelled among."""

from typing import NamedTuple

import numpy as np

from fieldwise.analysis import banners
from fieldwise.analysis.people import People
from fieldwise.errors import Invalid, TooLarge
from fieldwise.stats.arrays import Array


class Subgroup(NamedTuple):
    """Arrays say who is in a group, with an entry for each row of the crowd."""

    members: Array
    # These are the other columns of its variables. It is never modelled if there are none.
    beside: list[Array]
    rests_on: tuple[int, ...]  # The answers to these questions say who is in it.


def subgroup(people: People, where: list[str], rows: Array) -> Subgroup:
    """Find the people who fit some filters. `rows` are the numbers of the crowd's people.

    A subgroup that is no column of a banner, such as a range of ages, is set beside everyone else, as a group would be.
    """
    variables = people.variables
    members = variables.matching(where, "margins")[rows]
    filters = [variables.split(text, "margins") for text in where]
    names = list(dict.fromkeys(name for name, _ in filters))
    rests_on = people.questions_behind(filters)
    if members.all() or any(people.study.variables[name].experiments for name in names):
        return Subgroup(members, [], rests_on)
    try:
        columns = [np.isin(rows, group) for group in banners.nested(people, [], names, banners.MOST_COLUMNS).values()]
    except (Invalid, TooLarge):  # Its variables have too many values for a banner.
        columns = []
    others = [column for column in columns if not np.array_equal(column, members)]
    return Subgroup(members, others if 0 < len(others) < len(columns) else [~members], rests_on)
