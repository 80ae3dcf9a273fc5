"""The table book: every question by a banner, with significance letters."""

from itertools import groupby
from typing import Any

import numpy as np

from fieldwise.analysis import banners, bases, weights
from fieldwise.analysis.books import Base, Book, Cell, Column, Row, Summary, Table, TablesRequest
from fieldwise.analysis.crosstabs import Family, Result, Tabulator
from fieldwise.analysis.disclosure import TOO_FEW, too_few
from fieldwise.analysis.means import MOST_WORKED_OUT, items_for, wanted
from fieldwise.analysis.people import People
from fieldwise.auth.service import Key
from fieldwise.errors import TooLarge
from fieldwise.priority import giving_way
from fieldwise.questionnaire.measures import AnyOf, Figure, Share, Unsure
from fieldwise.questionnaire.question import Question
from fieldwise.records import fits, frames
from fieldwise.records.frame import Frame
from fieldwise.records.store import Store
from fieldwise.stats import letters
from fieldwise.stats.arrays import Array, ratio
from fieldwise.studies.layout import Item, Layout

MOST_CELLS = 200_000
QUANTILES = {"Lower quartile": 0.25, "Median": 0.5, "Upper quartile": 0.75}
CORRECTIONS = {
    "none": "There is no correction for many comparisons, so expect some letters by chance.",
    "bonferroni": "Bonferroni's correction is made over the pairs of one variable's columns in a row.",
    "fdr": "Benjamini and Hochberg's false discovery rate is held over the pairs of one variable's columns in a row.",
}


def _families(study: Layout, request: TablesRequest) -> dict[str, Family]:
    questions = study.with_peers(wanted(study, request))
    is_in, shares = request.dont_know == "in", items_for(study, Figure("shares"), questions)
    unsure = [
        Item(number, Unsure(option=each.shown, value=each.value, **_like(study.questions[number], is_in)))
        for number in questions
        for each in study.questions[number].options
        if each.missing and study.questions[number].kind in ("single", "multi")
    ]
    found = {"shares": Family(shares + unsure * is_in, is_in), "mean": Family(items_for(study, Figure(), questions))}
    found |= {
        end: Family(items_for(study, Figure(end, request.box), questions), is_in, adds_up=True)
        for end in ("top", "bottom")
    }
    return found | ({"dont_know": Family(unsure, True)} if unsure and not is_in else {})


def _like(question: Question, is_in: bool) -> dict[str, Any]:
    """In the base, a don't-know is one more of the question's shares."""
    one_of_set = is_in and question.kind == "single"
    return {"levels": len(question.scored) if one_of_set else 2, "one_of_set": one_of_set}


def _described(question: Question, family: str, item: Item, box: int) -> tuple[str, str] | None:
    """A row's kind and label, if the item is shown."""
    measure, has_shares = item.measure, question.kind in ("single", "multi")
    is_scale = question.kind == "single" and not getattr(question, "nominal", False)
    if isinstance(measure, Unsure):
        return "dont_know", str(measure.option)
    if family == "shares" and has_shares:
        is_net = isinstance(measure, AnyOf) or (isinstance(measure, Share) and measure.is_net)
        return "net" if is_net else "option", str(measure.option)
    if family == "mean" and (is_scale or not has_shares):
        return "mean", measure.option or "Mean"
    if family in ("top", "bottom") and is_scale and len(question.scored) >= max(2 * box, 3):
        return family, f"{family.capitalize()} {box}: {measure.option}"
    return None


class _Cells:
    def __init__(self, columns: list[Column], request: TablesRequest, least: int) -> None:
        self._columns, self._request, self._least = columns, request, least
        places = groupby(range(1, len(columns)), lambda place: columns[place].variable)
        self._variables = {name: np.array(list(own)) for name, own in places}

    def _reason(self, n: int, base: float) -> str | None:
        return "no_answers" if not n else TOO_FEW if too_few(n, self._least, base) else None

    def bases(self, result: Result) -> list[Base]:
        small = self._request.small_base - 1e-6
        pairs = zip(result.n.tolist(), result.base.tolist(), strict=True)
        return [Base(n=n, effective=round(base, 6), small=base < small) for n, base in pairs]

    def plain(self, figures: Array, result: Result) -> list[Cell]:
        """From estimates, standard errors, lows and highs."""
        cells = []
        for (value, error, low, high), n, base in zip(figures.T.tolist(), result.n.tolist(), result.base, strict=True):
            reason = self._reason(n, base)
            shown = {} if reason else {"estimate": value, "std_error": error, "ci_low": low, "ci_high": high}
            cells.append(Cell(n=n, above=[], reason=reason, **shown))
        return cells

    def tested(self, result: Result) -> list[Cell]:
        request, cells = self._request, self.plain(np.insert(result.ends, 1, result.error, axis=0), result)
        tested = (result.base >= request.small_base - 1e-6) & [cell.reason is None for cell in cells]
        for name, own in self._variables.items():
            ends, correlation = np.nan_to_num(result.ends[:, own]), result.correlation[name]
            above = letters.above(ends, correlation, tested[own], request.confidence, request.correction)
            for one, other in own[np.argwhere(above)].tolist():
                cells[one].above.append(self._columns[other].letter)
        return cells


def read(store: Store, study_id: str, request: TablesRequest, viewer: Key) -> Book:
    with frames.with_reader(store, study_id, distributions=True) as (frame, reader):
        found = book(frame, request, viewer)
        found.borrowing = fits.status(reader) if request.borrows else None
        if reader.row.state != "closed" or (found.borrowing and not found.borrowing.current):
            found.notes.append("These figures can still move: the study is not closed, or its last fit is under way.")
    return found


def book(frame: Frame, request: TablesRequest, viewer: Key | None = None) -> Book:
    study = frame.study
    request = banners.with_saved(study, request)
    people, questions, families = People(frame, request, viewer), wanted(study, request), _families(study, request)
    columns, cuts, notes = banners.columns(people, request)
    items = families["shares"].items
    asked_for = sum(item.number in questions for item in items)
    if len(columns) * asked_for > MOST_CELLS or len(columns) * len(items) > MOST_WORKED_OUT:
        raise TooLarge(
            f"these options and columns make over {MOST_CELLS:,} cells; use fewer, or name questions", "banner"
        )
    shown = [
        {
            item: row
            for item in family.items
            if item.number in questions and (row := _described(study.questions[item.number], name, item, request.box))
        }
        for name, family in families.items()
    ]
    tabulator, cells = Tabulator(people, cuts, request), _Cells(columns, request, people.least)
    filters = bases.filters_in_words(study, [people.variables.split(each, "where") for each in request.where])
    tables: dict[int, Table] = {}
    for rows, results in zip(shown, tabulator.results(list(families.values()), list(map(set, shown))), strict=True):
        for item, (kind, label) in giving_way(rows.items()):
            question, result = study.questions[item.number], results[item]
            if item.number not in tables:
                base = bases.base_of(people, item.number, filters, cuts[0].member, request.dont_know == "in")
                heading = {"question_id": question.id, "text": question.text, "base": base}
                tables[item.number] = Table(**heading, bases=cells.bases(result), rows=[])
            own = tables[item.number].rows
            label = f"{label} (mean rank)" if question.kind == "rank" else label
            own.append(Row(label=label, kind=kind, is_share=kind != "mean", cells=cells.tested(result)))
            if question.kind == "number":
                found = tabulator.quantiles(item, np.array(list(QUANTILES.values()))).swapaxes(0, 1)
                for name, figures in zip(QUANTILES, found, strict=True):
                    own.append(Row(label=name, kind="quantile", is_share=False, cells=cells.plain(figures, result)))
    for table in tables.values():
        table.rows.sort(
            key=lambda row: ("option", "dont_know", "net", "top", "bottom", "mean", "quantile").index(row.kind)
        )
    weight = people.weight[cuts[0].member & ~frame.uploaded]
    report = weights.report(people.variables, request) if people.weighting else None
    return Book(
        **request.model_dump(include={"estimator", "confidence", "correction"}),
        weighting=people.weighting,
        weights=report,
        who=f"Respondents for whom {' and '.join(filters)}" if filters else "All respondents",
        effective_base=float(ratio(weight.sum() ** 2, weight @ weight)),
        columns=columns,
        tables=[tables[number] for number in sorted(tables)],
        summaries=_summaries(study, tables),
        notes=_notes(people, request, filters, report.steps if report else []) + notes,
    )


def _summaries(study: Layout, tables: dict[int, Table]) -> list[Summary]:
    """For each grid, its rows' top boxes and means; or, if it has neither, each option."""
    found = []
    for grid, group in groupby(sorted(tables), lambda number: study.questions[number].grid):
        numbers, rows = list(group), list[tuple[int, Row]]()
        for number in numbers if grid and numbers[1:] else ():
            question, own = study.questions[number], tables[number].rows
            for place, row in enumerate([each for each in own if each.kind in ("top", "mean")] or own):
                rows.append(
                    (place, row.model_copy(update={"label": f"{question.row or question.text_or_id}: {row.label}"}))
                )
        if rows:
            first = study.questions[numbers[0]]
            text = first.text.removesuffix(first.row).strip() if first.row else ""
            found.append(Summary(grid=grid, text=text, rows=[row for _, row in sorted(rows, key=lambda each: each[0])]))
    return found


def _notes(people: People, request: TablesRequest, filters: list[str], steps: list[str]) -> list[str]:
    level, frame = f"{100 * request.confidence:g}%", people.frame
    uses = ["borrow from the rest of each interview"] * bool(request.borrows and frame.model)
    if request.estimator != "human" and any(not np.isnan(each.f).all() for each in frame.columns.values()):
        uses.append("use a language model's predictions, corrected by the answers")
    notes = [
        filters and f"Only respondents for whom {' and '.join(filters)}.",
        f"Weighted by {', then '.join(steps)}." if steps else "Not weighted to a population.",
        any(each.is_drawn for each in frame.columns.values())
        and "An answer to a rotating question is weighted by one over its chance of being asked.",
        uses
        and f"Estimates {' and '.join(uses)}, so they are not plain counts, and a mean can differ a little "
        "from what its percentages imply. Quartiles use the answers alone.",
        "The effective base is Kish's: the number of equally weighted answers that would be as precise.",
        request.banner
        and f"A letter means significantly above that column of the same variable, at {level}, on both sides. "
        f"{CORRECTIONS[request.correction]} Quartiles are not tested.",
        f"An effective base under {request.small_base} is small: it is marked, and not tested.",
        "“Don't know” and the like are in the base of percentages, and never of a mean."
        if request.dont_know == "in"
        else "“Don't know” and the like are shown as a share of all who answered, and are out of the other rows' base.",
    ]
    return [str(note) for note in notes if note]
