"""Put modelled figures into a table book, each with its ordinary figure."""

from statistics import median

from fieldwise.analysis.books import Base, BaseWithModelled, Cell, ModelledCell, Table
from fieldwise.analysis.figures import Figures, Method
from fieldwise.analysis.modelled import words
from fieldwise.analysis.modelled.model import Model, modelled_columns
from fieldwise.analysis.people import Cut
from fieldwise.analysis.rows import Heading
from fieldwise.scheduling.priority import giving_way


def into(
    tables: list[Table], headings: list[list[Heading]], cuts: list[Cut], figures: Figures, method: Method
) -> list[str]:
    """Change the tables in place, and return their notes.

    Each table has a row for each of its `headings`, and then perhaps its quartiles.
    """
    quantities = [heading.quantity for of_table in headings for heading in of_table]
    if not quantities:
        return []
    cells = Model(cuts, method, figures).cells(quantities, figures)
    arrays = cells.is_modelled, *cells.ends, cells.worth, cells.disagrees
    by_row = zip(*(array.T.tolist() for array in arrays), strict=True)
    for table, of_table in giving_way(zip(tables, headings, strict=True)):
        for row in table.rows[: len(of_table)]:
            row.cells = list(map(_cell, row.cells, *next(by_row)))
            row.bases = row.bases and _with_worth(row.bases, [row.cells])
        for row in table.rows[len(of_table) :]:
            row.cells = list(map(_unmodelled, row.cells))
        on_its_base = [row.cells for row in table.rows if row.kind != "dont_know" and not row.bases]
        table.bases = _with_worth(table.bases, on_its_base or [row.cells for row in table.rows])
    if not modelled_columns(cuts):
        return [words.NO_COLUMNS]
    is_ordinary = figures.of(quantities).is_shown & ~cells.is_modelled
    exceptions = words.on_exceptions(cuts) + words.on_unsuited(cuts, quantities, is_ordinary)
    return [words.MEANING, words.KEY, words.IN_A_TABLE, *exceptions]


def _unmodelled(cell: Cell) -> ModelledCell:
    ends = cell.estimate, cell.std_error, cell.ci_low, cell.ci_high
    return ModelledCell(cell.n, cell.above, cell.reason, *ends, False, *ends)


def _cell(
    cell: Cell, is_modelled: bool, value: float, error: float, low: float, high: float, worth: float, disagrees: bool
) -> ModelledCell:
    if not is_modelled:
        return _unmodelled(cell)
    direct = cell.estimate, cell.std_error, cell.ci_low, cell.ci_high
    return ModelledCell(cell.n, cell.above, None, value, error, low, high, True, *direct, worth, disagrees)


def _with_worth(bases: list[Base], rows: list[list[Cell | ModelledCell]]) -> list[Base]:
    """Give each column's base the median of what its modelled figures are worth."""
    with_worth = list[Base]()
    for base, cells in zip(bases, zip(*rows, strict=True), strict=True):
        worth = [cell.modelled_base for cell in cells if isinstance(cell, ModelledCell) and cell.modelled_base]
        with_worth.append(BaseWithModelled(**dict(base), modelled=median(worth) if worth else None))
    return with_worth
