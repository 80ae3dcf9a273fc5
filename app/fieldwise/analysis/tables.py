"""The table book: every question by a banner, with significance letters."""

from dataclasses import replace
from itertools import groupby

import numpy as np

from fieldwise.analysis import banners, bases, blocks, rows, weights, withholding
from fieldwise.analysis.books import Base, Book, Cell, Column, Row, Summary, Table, TablesRequest
from fieldwise.analysis.figures import Ends, Figures, Method, columns_of, estimated, runs_of
from fieldwise.analysis.means import wanted
from fieldwise.analysis.modelled import tables as modelled
from fieldwise.analysis.modelled.model import modelled_columns, require_room
from fieldwise.analysis.people import Cut, People
from fieldwise.analysis.quantities import Quantity
from fieldwise.analysis.representation import Representation
from fieldwise.auth.callers import Caller
from fieldwise.borrowing import stored
from fieldwise.errors import TooLarge
from fieldwise.estimation import quantiles
from fieldwise.records import frame_cache
from fieldwise.records.design_weights import weighed
from fieldwise.records.frame import Frame
from fieldwise.records.store import Store
from fieldwise.scheduling.priority import giving_way
from fieldwise.stats import letters
from fieldwise.stats.arrays import Array, ratio
from fieldwise.studies.layout import Layout

MOST_CELLS = 200_000
# At most this many pairs of columns times rows are tested at once, which bounds the memory.
PAIRS_AT_ONCE = 500_000
QUANTILES = {"Lower quartile": 0.25, "Median": 0.5, "Upper quartile": 0.75}
CORRECTIONS = {
    "none": "There is no correction for many comparisons, so expect some letters by chance.",
    "bonferroni": "Bonferroni's correction is made over the pairs of one variable's columns in a row.",
    "fdr": "Benjamini and Hochberg's false discovery rate is held over the pairs of one variable's columns in a row.",
}


def read(store: Store, study_id: str, request: TablesRequest, caller: Caller) -> Book:
    with frame_cache.with_reader(store, study_id, distributions=True) as (frame, reader):
        table_book = book(frame, request, caller)
        table_book.borrowing = stored.status(reader) if request.borrows else None
        if reader.row.state != "closed" or (table_book.borrowing and not table_book.borrowing.current):
            table_book.notes.append(
                "These figures can still move: the study is not closed, or its last fit is under way."
            )
    return table_book


def book(frame: Frame, request: TablesRequest, caller: Caller) -> Book:
    study = frame.study
    request = banners.with_saved(study, request)
    people = People(frame, request, caller)
    questions = wanted(study, request)
    columns, cuts, notes = banners.columns(people, request)
    if len(columns) * sum(len(study.tabled[number].scored) or 1 for number in questions) > MOST_CELLS:
        raise TooLarge(
            f"these options and columns make over {MOST_CELLS:,} cells; use fewer, or name questions", "banner"
        )
    if request.modelled:
        require_room(cuts)
    headings = rows.TableRows(study, questions, request.dont_know == "in", request.box)
    figures = estimated(cuts, headings.plan.families, Method.of(request))
    filters = bases.filters_in_words(study, [people.variables.split(text, "where") for text in request.where])
    cells = _Cells(figures, columns, request)
    tables = dict[int, Table]()
    for number, question_rows in giving_way(headings.by_question.items()):
        question = study.questions[number]
        table_rows = [cells.row(heading) for heading in question_rows]
        if question.has_quartiles:
            table_rows += cells.quartiles(cuts, question_rows[0].quantity)
        tables[number] = Table(
            question_id=question.id,
            text=question.text,
            base=bases.base_of(cuts[0], number, filters, request.dont_know == "in"),
            bases=cells.bases([heading.quantity for heading in question_rows if heading.kind != "dont_know"]),
            n_checked=cells.checked([heading.quantity for heading in question_rows]) if number in study.coded else None,
            rows=table_rows,
        )
    if request.modelled:
        by_table = list(headings.by_question.values())
        notes = modelled.into(list(tables.values()), by_table, cuts, figures, Method.of(request)) + notes
    weight = cuts[0].people.weight[cuts[0].respondents]
    report = weights.report(people.variables, request) if people.weighting else None
    notes += Representation(cuts, questions).notes() + withholding.notes_on(figures.cells.reason)
    notes += rows.about_order(study, questions, "they have no mean and no boxes")
    return Book(
        **request.model_dump(include={"estimator", "confidence", "correction"}),
        modelled=request.modelled and bool(modelled_columns(cuts)),
        weighting=people.weighting,
        weights=report,
        who=f"Respondents for whom {' and '.join(filters)}" if filters else "All respondents",
        effective_base=float(ratio(weight.sum() ** 2, weight @ weight)),
        columns=columns,
        tables=list(tables.values()),
        summaries=_summaries(study, tables),
        notes=_notes(people, request, filters, report.steps if report else []) + notes,
    )


class _Cells:
    """Turns estimated figures into a table's rows, with their letters."""

    def __init__(self, figures: Figures, columns: list[Column], request: TablesRequest) -> None:
        self._figures = figures
        self._request = request
        self._is_small = figures.cells.base < request.small_base - 1e-6
        self._above = self._letters(columns)

    def _letters(self, columns: list[Column]) -> dict[tuple[int, int], list[str]]:
        """List, by quantity and column, the columns that it is significantly above."""
        cells = self._figures.cells
        request = self._request
        letters_of = dict[tuple[int, int], list[str]]()
        value, _, low, high = cells.for_differences
        ends = np.nan_to_num([value, low, high])
        is_tested = ~self._is_small & cells.is_shown & ~np.isnan(value)
        for (first, second), correlation in self._figures.pairs:
            step = max(PAIRS_AT_ONCE // len(first), 1)
            for start in giving_way(range(0, value.shape[1], step)):
                some = slice(start, start + step)
                directions = letters.directions(
                    ends[:, first, some],
                    ends[:, second, some],
                    correlation[:, some],
                    is_tested[first, some] & is_tested[second, some],
                    request.confidence,
                    request.correction,
                )
                pair, place = np.nonzero(directions)
                is_first = directions[pair, place] > 0
                higher, lower = np.where(is_first, [first[pair], second[pair]], [second[pair], first[pair]])
                for quantity, above, below in np.column_stack([start + place, higher, lower]).tolist():
                    letters_of.setdefault((quantity, above), []).append(columns[below].letter)
        return letters_of

    def bases(self, quantities: list[Quantity]) -> list[Base]:
        """Give the bases of the quantity that rests on the most people, since a few options can have a narrower one."""
        cells = self._figures.cells
        place = max((self._figures.places[quantity] for quantity in quantities), key=lambda place: cells.n[0, place])
        by_column = zip(*(array[:, place].tolist() for array in (cells.n, cells.base, self._is_small)), strict=True)
        return [Base(n=n, effective=round(base, 6), small=small) for n, base, small in by_column]

    def checked(self, quantities: list[Quantity]) -> list[int]:
        """Count each column's checked answers. A code that was added late may have fewer."""
        return list(self._figures.of(quantities).n_checked.max(axis=1).tolist())

    def row(self, heading: rows.Heading) -> Row:
        quantity, kind, label, has_own_base = heading
        place = self._figures.places[quantity]
        cells = self._untested(place, [array[:, place] for array in self._figures.cells.ends])
        for column, cell in enumerate(cells):
            cell.above = self._above.get((place, column), cell.above)
        bases = self.bases([quantity]) if has_own_base else None
        return Row(label=label, kind=kind, is_share=kind != "mean", cells=cells, bases=bases)

    def quartiles(self, cuts: list[Cut], quantity: Quantity) -> list[Row]:
        number, measure, _ = quantity
        limits = (measure.low, measure.low + measure.span)
        shares = np.array(list(QUANTILES.values()))
        parts = []
        for run in runs_of(cuts):
            # The measure is put on its own scale.
            block = blocks.block(run[0].people, number, (replace(measure, low=0, span=1),))
            parts.append(quantiles.estimate(block, columns_of(run), shares, self._request.confidence, limits))
        ends = Ends(*np.concatenate(parts, axis=1))
        place = self._figures.places[quantity]
        return [
            Row(
                label=label,
                kind="quantile",
                is_share=False,
                cells=self._untested(place, [array[:, at] for array in ends]),
            )
            for at, label in enumerate(QUANTILES)
        ]

    def _untested(self, place: int, ends: list[Array]) -> list[Cell]:
        """Make a row's cells, without letters, from each column's estimate, standard error, low and high."""
        cells = self._figures.cells
        by_column = zip(*(array.tolist() for array in (cells.n[:, place], cells.reason[:, place], *ends)), strict=True)
        return [Cell(n, [], reason, *withholding.given(reason, figures)) for n, reason, *figures in by_column]


def _summaries(study: Layout, tables: dict[int, Table]) -> list[Summary]:
    """Summarise each grid by its rows' top boxes and means, or by each option if it has neither."""
    summaries = []
    closed = sorted(tables.keys() - study.coded.keys())  # Each coded question has codes of its own.
    for grid, group in groupby(closed, lambda number: study.questions[number].grid):
        numbers = list(group)
        rows = list[tuple[int, Row]]()
        for number in numbers if grid and numbers[1:] else ():
            question = study.questions[number]
            table_rows = tables[number].rows
            for place, row in enumerate(
                [candidate for candidate in table_rows if candidate.kind in ("top", "mean")] or table_rows
            ):
                label = f"{question.row or question.text_or_id}: {row.label}"
                rows.append(
                    (place, row.model_copy(update={"label": label, "bases": row.bases or tables[number].bases}))
                )
        if rows:
            first = study.questions[numbers[0]]
            text = first.text.removesuffix(first.row).strip() if first.row else ""
            summaries.append(
                Summary(grid=grid, text=text, rows=[row for _, row in sorted(rows, key=lambda entry: entry[0])])
            )
    return summaries


def _notes(people: People, request: TablesRequest, filters: list[str], steps: list[str]) -> list[str]:
    """Write the notes that say how a book was made. `steps` are those of its weighting."""
    frame = people.frame
    notes = []
    if filters:
        notes.append(f"Only respondents for whom {' and '.join(filters)}.")
    notes.append(f"Weighted by {', then '.join(steps)}." if steps else "Not weighted to a population.")
    notes += people.notes
    if any(weighed(frame, number).is_sampled for number in frame.columns):
        notes.append("An answer to a rotating question is weighted by one over its chance of being asked.")
    uses = []
    if request.borrows and frame.model:
        uses.append("borrow from the rest of each interview")
    if request.estimator != "human" and any(not np.isnan(column.f).all() for column in frame.columns.values()):
        uses.append("use a language model's predictions, corrected by the answers")
    if uses:
        notes.append(
            f"Estimates {' and '.join(uses)}, so they are not plain counts, and a mean can differ a little "
            "from what its percentages imply. Quartiles use the answers alone."
        )
    notes.append("The effective base is Kish's: the number of equally weighted answers that would be as precise.")
    if request.banner:
        level = f"{100 * request.confidence:g}%"
        notes.append(
            f"A letter means significantly above that column of the same variable, at {level}, on both sides. "
            f"{CORRECTIONS[request.correction]} Quartiles are not tested."
        )
    notes.append(f"An effective base under {request.small_base} is small: it is marked, and not tested.")
    if request.dont_know == "in":
        notes.append("“Don't know” and the like are in the base of percentages, and never of a mean.")
    else:
        notes.append(
            "“Don't know” and the like are shown as a share of all who answered, and are out of the other rows' base."
        )
    return notes
