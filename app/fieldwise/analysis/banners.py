"""A banner's columns."""

import itertools
import string

from fieldwise.analysis.books import Column, TablesRequest
from fieldwise.analysis.crosstabs import Cut
from fieldwise.analysis.people import People
from fieldwise.errors import Invalid, TooLarge, quoted
from fieldwise.studies.definitions import NESTED
from fieldwise.studies.layout import Layout

MOST_COLUMNS = 200
_LETTERS = ["".join(each) for size in (1, 2) for each in itertools.product(string.ascii_uppercase, repeat=size)]


def with_saved(study: Layout, request: TablesRequest) -> TablesRequest:
    if request.saved is None:
        return request
    if not (saved := study.definition.banners.get(request.saved)):
        known = ", ".join(study.definition.banners) or "none"
        raise Invalid(f"the study has no banner {quoted(request.saved)}; it has {quoted(known)}", "saved")
    added = {"banner": saved.banner + request.banner, "where": saved.where + request.where, "saved": None}
    return request.model_copy(update=added)


def columns(people: People, request: TablesRequest) -> tuple[list[Column], list[Cut], list[str]]:
    """The total first; and notes on the respondents who are in no column of a variable."""
    study, respondents, everyone = people.study, ~people.frame.uploaded, people.cut_by(request.where)
    total = everyone.matching(request.where)
    found, cuts, notes = [Column(letter="A", label="Total", n=(total & respondents).sum())], [Cut(everyone, total)], []
    if everyone.drawn:
        notes.append("The filter rests on a rotating question, so the figures use the answers alone.")
    for text in request.where:
        if respondents.any() and people.least == 1 and not people.variables.matching([text], "where").any():
            notes.append(f"Nobody fits {text}. Check its spelling and its capitals.")
    for banner in dict.fromkeys(request.banner):
        names = study.nested(banner)
        for name in names:
            people.variables.named(name, "banner", to_cut=True)
        cut, variable = people.cut_by(request.where, *names), NESTED.join(names)
        members, unplaced = {tuple[str, ...](): cut.matching(request.where)}, total & respondents
        for name in names:
            members = {
                (*values, value): inner
                for values, outer in members.items()
                for value, inner in cut.variables.members(name, outer, "banner").items()
                if value is not None
            }
            if len(found) + len(members) > MOST_COLUMNS:
                raise TooLarge(f"a book has at most {MOST_COLUMNS} columns; put {quoted(name)} into a group", "banner")
        for values, member in members.items():
            label = ", ".join(study.label_of(*each) for each in zip(names, values, strict=True))
            place = {"letter": _LETTERS[len(found)], "variable": variable, "value": NESTED.join(values)}
            found.append(Column(**place, label=label, n=(member & respondents).sum()))
            cuts.append(Cut(cut, member, variable))
            unplaced = unplaced & ~member
        if unplaced.any():
            cause = (
                "no value"
                + ", or none ticked," * any(study.variables[each].is_list for each in names)
                + f", or one that under {people.least} people have," * (people.least > 1)
            )
            notes.append(f"Respondents with {cause} for {variable} are in none of its columns: {unplaced.sum():,}.")
        if cut.variables.drawn(names):
            notes.append(f"{variable} rests on a rotating question, so its columns use the answers alone.")
    return found, cuts, notes
