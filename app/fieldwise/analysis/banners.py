"""Work out a banner's columns."""

import itertools
import string

import numpy as np

from fieldwise.analysis.books import Column, TablesRequest
from fieldwise.analysis.people import Cut, People
from fieldwise.errors import Invalid, TooLarge, quoted
from fieldwise.stats.arrays import Array
from fieldwise.studies.definitions import NESTED
from fieldwise.studies.layout import Layout

MOST_COLUMNS = 200
_LETTERS = ["".join(letters) for size in (1, 2) for letters in itertools.product(string.ascii_uppercase, repeat=size)]


def with_saved(study: Layout, request: TablesRequest) -> TablesRequest:
    """Add the banner and the filters of a saved banner to a request that names one."""
    if request.saved is None:
        return request
    if not (saved := study.definition.banners.get(request.saved)):
        known = ", ".join(study.definition.banners) or "none"
        raise Invalid(f"the study has no banner {quoted(request.saved)}; it has {quoted(known)}", "saved")
    added = {"banner": saved.banner + request.banner, "where": saved.where + request.where, "saved": None}
    return request.model_copy(update=added)


def columns(people: People, request: TablesRequest) -> tuple[list[Column], list[Cut], list[str]]:
    """Make a book's columns, with the total first, and notes on the respondents who are in no column of a variable."""
    study = people.study
    total = people.cut(request.where)
    notes = []
    headers = [Column(letter="A", label="Total", n=len(total.respondents))]
    cuts = [total]
    if total.people.together:
        notes.append("The filter rests on a rotating question, so the figures use the answers alone.")
    for text in request.where:
        if people.frame.respondent.any() and people.least == 1 and not people.variables.matching([text], "where").any():
            notes.append(f"Nobody fits {text}. Check its spelling and its capitals.")
    for banner in dict.fromkeys(request.banner):
        names = study.nested(banner)
        for name in names:
            people.variables.named(name, "banner", to_cut=True)
        rotates = bool(people.variables.drawn(names))
        variable = NESTED.join(names)
        is_coded = bool(people.variables.coded(names))
        weighted = people.cut_by(request.where, *names) if rotates or is_coded else total.people
        is_placed = np.zeros(len(people.weight), bool)
        for values, members in nested(weighted, request.where, names, MOST_COLUMNS - len(headers)).items():
            cut = weighted.column(members, request.where, dict(zip(names, values, strict=True)))
            cuts.append(cut._replace(variable=variable))
            label = ", ".join(study.label_of(*pair) for pair in zip(names, values, strict=True))
            place = {"letter": _LETTERS[len(headers)], "variable": variable, "value": NESTED.join(values)}
            headers.append(Column(**place, label=label, n=len(cuts[-1].respondents)))
            is_placed[members] = True
        if not is_coded and (unplaced := (~is_placed[total.respondents]).sum()):
            cause = "no value"
            if any(study.variables[name].is_list for name in names):
                cause += ", or none ticked,"
            if people.least > 1:
                cause += f", or one that under {people.least} people have,"
            notes.append(f"Respondents with {cause} for {variable} are in none of its columns: {unplaced:,}.")
        if rotates:
            notes.append(f"{variable} rests on a rotating question, so its columns use the answers alone.")
    return headers, cuts, notes


def nested(people: People, filters: list[str], names: list[str], most: int) -> dict[tuple[str, ...], Array]:
    """List the people who have each combination of these variables' values."""
    by_values = {tuple[str, ...](): np.flatnonzero(people.matching(filters))}
    for name in names:
        outer = by_values
        by_values = {}
        for values, members in outer.items():
            keep = np.zeros(len(people.weight), bool)
            keep[members] = True
            inner = people.variables.members(name, keep, "banner")
            by_values |= {(*values, value): subgroup for value, subgroup in inner.items() if value is not None}
            if len(by_values) > most:
                raise TooLarge(f"a book has at most {MOST_COLUMNS} columns; put {quoted(name)} into a group", "banner")
    return by_values
