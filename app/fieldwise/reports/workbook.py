"""The table book as a workbook. Users' text is always written as text, and figures as numbers."""

import math
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import xlsxwriter

from fieldwise.analysis import banners, tables, waves
from fieldwise.analysis.books import (
    Base,
    BaseWithModelled,
    Book,
    BookWithTrend,
    ModelledCell,
    Row,
    TablesRequest,
    Trend,
)
from fieldwise.analysis.schemas import WeightsReport
from fieldwise.analysis.withholding import IN_WORDS, MODEL_ALONE, NOTES
from fieldwise.auth.callers import Caller
from fieldwise.records.store import Store
from fieldwise.scheduling.priority import giving_way
from fieldwise.values import DISAGREES, MODELLED, UNCHECKED, decimals

INK = "#1F3552"
RULE = "#C9D1DC"
SHADE = "#EEF2F7"
LINK = "#0B5FB8"
FAINT = "#6B7480"
PURPLE = "#7A2FB0"
WARNING = "#FFE3C2"
LABEL_WIDTH = 58
CELL_WIDTH = 13
LINE_HEIGHT = 15
HEADER = {"bold": True, "font_color": "white", "bg_color": INK, "text_wrap": True, "valign": "vcenter"}
OWN_BASE = {"font_color": FAINT, "font_size": 9, "num_format": "#,##0"}
CENTRED = {"align": "center"}
TITLE = {"bold": True, "font_size": 14, "font_color": INK}


class _Workbook:
    def __init__(self, file: Any) -> None:
        self._file = file
        self._formats = dict[str, Any]()

    def style(self, **style: Any) -> Any:
        key = repr(sorted(style.items()))
        return self._formats.get(key) or self._formats.setdefault(key, self._file.add_format({"valign": "top"} | style))

    def sheet(self, name: str, widths: Sequence[float]) -> "_Sheet":
        sheet = self._file.add_worksheet(name)
        for place, width in enumerate(widths):
            sheet.set_column(place, place, width)
        sheet.hide_gridlines(2)
        sheet.set_landscape()
        sheet.fit_to_pages(math.ceil(len(widths) / 16), 0)
        return _Sheet(self, sheet, widths)


class _Sheet:
    def __init__(self, workbook: _Workbook, sheet: Any, widths: Sequence[float]) -> None:
        self.workbook = workbook
        self.sheet = sheet
        self._widths = widths
        self.row = 0

    def put(self, column: int, value: str | float | None, **style: Any) -> None:
        write = self.sheet.write_number if isinstance(value, int | float) else self.sheet.write_string
        write(self.row, column, "" if value is None else value, self.workbook.style(**style))

    def line(self, values: Sequence[str | float | None], **style: Any) -> None:
        for column, value in enumerate(values):
            self.put(column, value, **style | (CENTRED if column else {}))
        self.row += 1

    def across(self, text: str, **style: Any) -> None:
        """Write a text across the sheet. Merged cells do not grow to fit, so the height is worked out."""
        last = min(len(self._widths) - 1, 7)
        style = style | {"text_wrap": True}
        if last:
            self.sheet.merge_range(self.row, 0, self.row, last, "", self.workbook.style(**style))
        self.put(0, text, **style)
        lines = sum(math.ceil(max(len(line), 1) / (0.95 * sum(self._widths[: last + 1]))) for line in text.split("\n"))
        self.sheet.set_row(self.row, min(lines * LINE_HEIGHT * style.get("font_size", 11) / 11 + 2, 409))
        self.row += 1

    def freeze(self) -> None:
        self.sheet.freeze_panes(self.row, 1)
        self.sheet.repeat_rows(0, self.row - 1)
        self.sheet.repeat_columns(0)


def _number_format(is_share: bool, errors: Sequence[float | None]) -> str:
    return "0%" if is_share else f"#,##0.{'0' * decimals(min(filter(None, errors), default=None))}".rstrip(".")


def _as_modelled(number_format: str, disagrees: bool = False) -> dict[str, Any]:
    """Make the style that marks a modelled figure. The format's second part keeps the mark before a minus sign."""
    shown = f'{number_format}" {DISAGREES}"' if disagrees else number_format
    style = {"num_format": f'"{MODELLED}"{shown};"{MODELLED}"-{shown}', "italic": True, "font_color": PURPLE}
    return style | ({"bg_color": WARNING} if disagrees else {})


def _as_unchecked(number_format: str) -> dict[str, Any]:
    """Make the style that marks a figure as a model's alone."""
    return {"num_format": f'{number_format}"{UNCHECKED}"', "italic": True, "bg_color": WARNING}


def _header(sheet: _Sheet, book: Book) -> None:
    if len(book.columns) == 1:
        level = f"{100 * book.confidence:g}%"
        sheet.line(["", "Total", f"{level} from", f"{level} to"], **HEADER)
        return sheet.freeze()
    sheet.line([""] * (len(book.columns) + 1), **HEADER)
    sheet.row = 0
    first = 1
    for variable, columns in groupby(book.columns, lambda column: column.variable):
        last = first + len(list(columns)) - 1
        style = HEADER | CENTRED | {"left": 1, "left_color": "white"}
        if last > first:
            sheet.sheet.merge_range(0, first, 0, last, "", sheet.workbook.style(**style))
        sheet.put(first, (variable or "").replace(">", " › "), **style)
        first = last + 1
    sheet.row = 1
    longest = max(len(column.label) for column in book.columns)
    sheet.sheet.set_row(1, LINE_HEIGHT * min(math.ceil(longest / (CELL_WIDTH - 3)), 6))
    corner = f"Figures marked {MODELLED} are modelled, and are not counts" if book.modelled else ""
    sheet.line([corner, *(column.label for column in book.columns)], **HEADER)
    sheet.line(["", *(column.letter for column in book.columns)], bg_color=SHADE, bold=True)
    return sheet.freeze()


def _row(sheet: _Sheet, row: Row, bases: list[Base] | None) -> None:
    style = {"top": 4, "top_color": RULE, "bold": row.kind in ("net", "top", "bottom", "mean")}
    shown = _number_format(row.is_share, [row.cells[0].std_error])
    number = CENTRED | style | {"num_format": shown}
    sheet.put(0, row.label, text_wrap=True, italic=row.kind == "dont_know", **style)
    cells = row.cells
    ordinary = {}
    figures = [cell.estimate for cell in cells] if cells[1:] else [cells[0].estimate, cells[0].ci_low, cells[0].ci_high]
    for place, figure in enumerate(figures):
        cell_place = min(place, len(cells) - 1)
        is_small = (row.bases or bases or [])[cell_place].small
        faint = {"font_color": FAINT} if is_small or place != cell_place else {}
        if is_small and row.bases and place == cell_place:
            faint["num_format"] = _starred(shown, True)
        cell = cells[cell_place]
        if isinstance(cell, ModelledCell) and cell.modelled:
            sheet.put(place + 1, figure, **number | _as_modelled(shown, cell.disagrees))
            ordinary[place] = cell.direct, faint
        elif cell.reason == MODEL_ALONE and figure is not None:
            sheet.put(place + 1, figure, **number | _as_unchecked(shown))
        else:
            sheet.put(place + 1, IN_WORDS.get(cell.reason or "", "–") if figure is None else figure, **number | faint)
    sheet.row += 1
    if ordinary:
        sheet.put(0, "Ordinary figures, where those above are modelled", indent=1, font_size=9)
        for place, (direct, faint) in ordinary.items():
            sheet.put(place + 1, direct, **CENTRED | {"num_format": shown, "font_size": 9} | faint)
        sheet.row += 1
    if any(cell.above for cell in cells):
        sheet.line(
            ["", *(" ".join(cell.above) for cell in cells)], font_color=LINK, bold=True, font_size=9, text_wrap=True
        )
    if row.bases and bases:
        sheet.line(["Shown it", *(base.n for base in row.bases)], **OWN_BASE)


def _tables(sheet: _Sheet, book: Book) -> list[tuple[str, str, int]]:
    """Write the tables, and return each one's name, text and row."""
    places = []
    summaries = [
        (f"{summary.grid} (summary)", summary.text, "As in each row's own table", None, summary.rows)
        for summary in book.summaries
    ]
    checked = {table.question_id: table.n_checked for table in book.tables if table.n_checked}
    _header(sheet, book)
    for name, text, base, bases, rows in [
        *((t.question_id, t.text, t.base, t.bases, t.rows) for t in book.tables),
        *summaries,
    ]:
        sheet.row += 1
        places.append((name, text, sheet.row))
        sheet.across(f"{name}. {text}" if text else name, bold=True, font_color=INK)
        sheet.across(f"Base: {base}", italic=True, font_color=FAINT)
        if any(cell.reason == MODEL_ALONE for row in rows for cell in row.cells):
            sheet.across(NOTES[MODEL_ALONE], italic=True, bg_color=WARNING)
        if bases:
            sheet.line(["Unweighted base", *(column.n for column in bases)], bg_color=SHADE, num_format="#,##0")
            sheet.put(0, "Effective base", bg_color=SHADE)
            for place, column_base in enumerate(bases, 1):
                sheet.put(
                    place,
                    column_base.effective,
                    bg_color=SHADE,
                    num_format=_starred("#,##0", column_base.small),
                    **CENTRED,
                )
            sheet.row += 1
            if name in checked:
                sheet.line(["Checked by people", *checked[name]], bg_color=SHADE, num_format="#,##0")
            worth = [column_base.modelled for column_base in bases if isinstance(column_base, BaseWithModelled)]
            if any(worth):
                sheet.put(0, "Modelled base", bg_color=SHADE)
                for place, size in enumerate(worth, 1):
                    sheet.put(place, size, bg_color=SHADE, **CENTRED | _as_modelled("#,##0"))
                sheet.row += 1
        for row in giving_way(rows):
            _row(sheet, row, bases)
    return places


def _trend(sheet: _Sheet, trend: Trend) -> None:
    sheet.line(["", *trend.waves, *(f"Change to {name}" for name in trend.waves[1:])], **HEADER)
    sheet.freeze()
    for name, group in groupby(trend.series, lambda line: line.question_id):
        rows = list(group)
        sheet.row += 1
        sheet.across(f"{name}. {rows[0].text}", bold=True, font_color=INK)
        sheet.put(0, "Unweighted base", bg_color=SHADE)
        for place, point in enumerate(waves.bases(rows), 1):
            sheet.put(place, point.n, bg_color=SHADE, num_format=_starred("#,##0", point.small), **CENTRED)
        sheet.row += 1
        for row in giving_way(rows):
            shown = _number_format(row.is_share, [point.std_error for point in row.points])
            sheet.put(0, row.label or "Mean", text_wrap=True)
            for place, point in enumerate(row.points, 1):
                figure = IN_WORDS.get(point.reason or "", "–") if point.estimate is None else point.estimate
                is_unchecked = point.reason == MODEL_ALONE
                style = _as_unchecked(shown) if is_unchecked else {"num_format": _starred(shown, point.small)}
                sheet.put(place, figure, **style | CENTRED)
            for place, point in enumerate(row.points[1:], len(row.points) + 1):
                if not point.change:
                    sheet.put(place, f"{point.changed} changed" if point.changed else "–", font_color=FAINT, **CENTRED)
                    continue
                up, down = ('" ▲"', '" ▼"') if point.change.significant else ("", "")
                signed = f"+{shown}{up};−{shown}{down};{shown}"
                sheet.put(place, point.change.estimate, num_format=signed, bold=point.change.significant, **CENTRED)
            sheet.row += 1
            if row.base == "shown":
                sheet.line(["Shown it", *(point.n for point in row.points)], **OWN_BASE)


def _weights(sheet: _Sheet, report: WeightsReport) -> None:
    sheet.line(["", "Respondents", "Unweighted", "Target", "Achieved"], **HEADER)
    sheet.freeze()
    for margin in report.margins:
        sheet.put(0, f"{margin.variable}: {margin.label}")
        for place, figure in enumerate((margin.n, margin.unweighted, margin.target, margin.achieved), 1):
            sheet.put(place, figure, num_format="0.0%" if place > 1 else "#,##0", **CENTRED)
        sheet.row += 1
    sheet.row += 1
    sheet.line(["Respondents", report.respondents], num_format="#,##0")
    sheet.line(["Effective base", report.effective_base], num_format="#,##0")
    for name in ("design_effect", "smallest_weight", "largest_weight"):
        sheet.line([name.replace("_", " ").capitalize(), getattr(report, name)], num_format="0.00")


def write(path: Path, title: str, book: BookWithTrend) -> None:
    with xlsxwriter.Workbook(path, {"tmpdir": path.parent}) as file:
        workbook = _Workbook(file)
        name = "Tables" if book.columns[1:] else "Topline"
        contents = workbook.sheet("Contents", [24, 120])
        places = _tables(
            workbook.sheet(name, [LABEL_WIDTH] + [CELL_WIDTH] * (len(book.columns) if book.columns[1:] else 3)), book
        )
        notes = [*book.notes, "A small base has a star, and its figures are grey."]
        others = []
        notes += [book.no_trend] if book.no_trend else []
        if trend := book.trend:
            _trend(workbook.sheet("Trend", [LABEL_WIDTH] + [CELL_WIDTH + 4] * (2 * len(trend.waves) - 1)), trend)
            others.append(("Trend", "Every wave, and each change"))
            weighted = (
                "each wave is weighted by itself" if trend.weighting else "waves are not weighted unless a note says so"
            )
            notes.append(
                f"In the trend, {weighted}. ▲ and ▼ mark significant changes, allowing for people "
                "who are in both waves. A question that was changed is not compared."
            )
            notes += trend.notes
        if book.weights:
            _weights(workbook.sheet("Weights", [LABEL_WIDTH] + [CELL_WIDTH] * 4), book.weights)
            others.append(("Weights", "Targets against what was achieved"))
        sheet = workbook.sheet("Notes", [130])
        sheet.across("Notes", **TITLE)
        for note in notes:
            sheet.across(note)
        contents.across(title, **TITLE)
        contents.row += 1
        links = [(f"{name}!A{row + 1}", label, text) for label, text, row in places]
        for target, label, text in links + [
            (f"{sheet_name}!A1", sheet_name, text) for sheet_name, text in [*others, ("Notes", "How to read it")]
        ]:
            contents.sheet.write_url(contents.row, 0, f"internal:{target}")
            contents.put(0, label, font_color=LINK, underline=1)
            contents.put(1, text, text_wrap=True)
            contents.row += 1


def save(path: Path, store: Store, study_id: str, request: TablesRequest, caller: Caller, name: str) -> None:
    """Save a workbook, whose `name` is tables or topline."""
    study = store.study(study_id)
    request = banners.with_saved(study, request)
    is_cut_down = name == "topline" and bool(request.banner)
    book = tables.read(store, study_id, request.total_alone() if is_cut_down else request, caller)
    if is_cut_down:
        book.notes.append("A topline has only the total. The banner's columns are in the table book.")
    write(path, study.definition.title or study_id, waves.with_trend(book, store, study_id, request, caller))


def _starred(number_format: str, is_small: bool) -> str:
    """Add to a number format the star that marks a small base."""
    return f'{number_format}"*"' if is_small else number_format
