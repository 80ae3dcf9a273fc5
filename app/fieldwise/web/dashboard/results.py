"""Read a study: the list of questions, a page for each, and banner tables. All three are cut from one table book."""

from dataclasses import replace
from typing import Annotated, Any

from fastapi import Query, Response

from fieldwise.admin import service as admin
from fieldwise.analysis import banners, bases, tables, waves
from fieldwise.analysis.books import Book, BookWithTrend, ModelledCell, Row, Table, TablesRequest
from fieldwise.analysis.modelled import check
from fieldwise.errors import Forbidden, Invalid, NotFound, validated
from fieldwise.exports import downloads, texts
from fieldwise.http.attachments import attachment
from fieldwise.questionnaire.question import Question
from fieldwise.records import frame_cache
from fieldwise.reports import workbook
from fieldwise.studies.commands import ChangeSettings
from fieldwise.web import pages
from fieldwise.web.dashboard import forms, views
from fieldwise.web.dashboard.cache import Kept
from fieldwise.web.dashboard.charts import Axis
from fieldwise.web.dashboard.signin import STUDY, TheAdmin, TheForm, TheUser, User, explain
from fieldwise.web.dashboard.views import View

router = pages.page_router(explain)

TheView = Annotated[View, Query()]
CELLS_ON_A_PAGE = 4000
TEXTS_ON_A_PAGE = 200


def choices_for(user: User) -> dict[str, Any]:
    def read() -> dict[str, Any]:
        with frame_cache.reading(user.store, user.study_id) as frame:
            return views.choices(frame, user.key)

    return user.kept("choices", read).value


def request_of(user: User, view: View, with_banner: bool = True) -> TablesRequest:
    request = view.weighted(choices_for(user)["weights"]).request(with_banner)
    return banners.with_saved(user.store.study(user.study_id), request)


def _book(user: User, view: View, with_banner: bool, with_trend: bool = False) -> Kept[BookWithTrend]:
    """Return a view's book. A trend is kept with its book, so that the two are of the same answers."""
    request = request_of(user, view, with_banner)
    request = request if with_banner else request.total_alone()
    store = user.store
    study_id = user.study_id
    caller = user.key
    with_trend = with_trend and user.admin and len(waves.chain(store, study_id)) > 1

    def read() -> BookWithTrend:
        book = tables.read(store, study_id, request, caller)
        return waves.with_trend(book, store, study_id, request, caller) if with_trend else BookWithTrend(**dict(book))

    return user.kept(f"{with_trend} {request.model_dump_json()}", read)


def _checks(user: User, view: View) -> dict[str, str]:
    """Check a view's modelled figures over all the questions, and first over the page's own, if it has one."""
    request = request_of(user, view)
    own = {"This question": _checked(user, request.model_copy(update={"question": [view.id]}))} if view.id else {}
    return own | {"All questions": _checked(user, request)}


def _checked(user: User, request: TablesRequest) -> str:
    """Say what a check finds, or why there can be none."""
    store = user.store
    study_id = user.study_id
    caller = user.key

    def read() -> str:
        with frame_cache.reading(store, study_id, distributions=True) as frame:
            try:
                return check.check(frame, request, caller).summary
            except Invalid as error:
                return f"There can be no check, since {error.message}"

    return user.kept(f"check {request.model_dump_json()}", read).value


def _page(user: User, name: str, view: View, with_banner: bool, shown: Any, **more: Any) -> Response:
    """Show a page of results.

    `shown` gives the page's own part, from the book. A view that cannot be made keeps its form.
    """
    study = user.store.study(user.study_id)
    common = {"view": view, "view_query": view.query(), "choices": choices_for(user)}
    pairs = (study.split(text) for text in view.where)
    common["filters"] = [
        bases.filters_in_words(study, [pair])[0] if pair else text for text, pair in zip(view.where, pairs, strict=True)
    ]
    try:
        book = _book(user, view, with_banner, with_trend=name == "question")
        common["checks"] = _checks(user, view) if view.check and book.value.modelled else {}
        return user.page(name, 200, **common | more, book=book.value, updated=book.at, **shown(book.value))
    except (*forms.MENDABLE, Forbidden) as error:
        return user.page(name, 422, **common | more | {"problem": error.detail}, book=None)


def _found(book: Book, view: View) -> list[Table]:
    words = view.search.casefold().split()
    return [
        table for table in book.tables if all(word in f"{table.question_id} {table.text}".casefold() for word in words)
    ]


def _headline(question: Question, table: Table) -> Row:
    """Pick a scale's top box, a number's mean, or else the option that leads among those that everyone was shown."""
    tops, options, means = ([row for row in table.rows if row.kind == kind] for kind in ("top", "option", "mean"))
    options = [row for row in options if not row.bases] or options
    best = min if question.lowest_is_best else max
    return best(tops or options or means, key=lambda row: row.cells[0].estimate or 0)


def _axis(row: Row) -> Axis:
    """Make an axis that holds all of a row's intervals. One for percentages starts at 0."""
    ends = [end for cell in row.cells for end in (cell.ci_low, cell.estimate, cell.ci_high)]
    ends += [
        end for cell in row.cells if isinstance(cell, ModelledCell) for end in (cell.direct_ci_low, cell.direct_ci_high)
    ]
    known = [end for end in ends if end is not None]
    axis = Axis.up_to(known) if row.is_share else Axis.around(known)
    return replace(axis, high=min(axis.high, 1)) if row.is_share else axis


@router.get(STUDY + "/questions")
def list_questions(user: TheUser, view: TheView) -> Response:
    def shown(book: Book) -> dict[str, Any]:
        study = user.store.study(user.study_id)
        question_of = {question.id: question for question in study.tabled.values()}
        rows = [(table, _headline(question_of[table.question_id], table)) for table in _found(book, view)]

        def margin(table: Table, row: Row) -> float:
            cell = row.cells[0]
            span = question_of[table.question_id].measures[0].span
            return (
                1
                if cell.ci_low is None or cell.ci_high is None
                else (cell.ci_high - cell.ci_low) / (1 if row.is_share else span)
            )

        keys: dict[str, Any] = {"text": lambda pair: pair[0].text.casefold(), "base": lambda pair: pair[0].bases[0].n}
        keys |= {"margin": lambda pair: -margin(*pair), "": lambda _: 0}
        words = view.search.casefold().split()
        open_ones = [
            question
            for question in study.questions
            if question.is_open_text
            and question.id not in question_of
            and all(word in f"{question.id} {question.text}".casefold() for word in words)
        ]
        return {"rows": sorted(rows, key=keys[view.sort]), "open_ones": open_ones if user.admin else []}

    return _page(user, "questions", view, False, shown)


@router.get(STUDY + "/question")
def show_question(user: TheUser, view: TheView) -> Response:
    study = user.store.study(user.study_id)
    number = study.question_numbers.get(view.id, -1)
    if number not in study.tabled and not (user.admin and number >= 0 and study.questions[number].is_open_text):
        raise NotFound("no such question")
    question = study.tabled.get(number, study.questions[number])
    if question.is_open_text:

        def read() -> list[texts.Said]:
            with user.store.read(study.id) as reader:
                return texts.by_question(reader, [view.id]).questions[0].answers

        said = user.kept(f"texts {view.id}", read)
        start = (view.page - 1) * TEXTS_ON_A_PAGE
        paging = {"view": view, "pages": -(-len(said.value) // TEXTS_ON_A_PAGE), "count": len(said.value)}
        answers = said.value[start : start + TEXTS_ON_A_PAGE]
        return user.page("texts", tab="questions", question=question, answers=answers, updated=said.at, **paging)

    def shown(book: BookWithTrend) -> dict[str, Any]:
        ids = [table.question_id for table in book.tables]
        place = ids.index(view.id)
        trend = book.trend
        series = [line for line in trend.series if line.question_id == view.id] if trend else []
        beside = {"before": ids[place - 1] if place else None, "after": next(iter(ids[place + 1 :]), None)}
        table = book.tables[place]
        charted = table.rows[view.row - 1] if 0 < view.row <= len(table.rows) else _headline(question, table)
        parts = {"table": table, "charted": charted, "axis": _axis(charted)}
        return parts | {"trend": trend, "series": series, "bases": waves.bases(series)} | beside

    return _page(user, "question", view, True, shown, tab="questions", question=question)


def _tables(user: User, view: View, **more: Any) -> Response:
    def shown(book: Book) -> dict[str, Any]:
        paged = [list[Any]()]
        cells = 0
        for table in _found(book, view) + (book.summaries if not view.search else []):
            if (cells := cells + (size := len(table.rows) * max(len(book.columns), 10))) > CELLS_ON_A_PAGE and paged[
                -1
            ]:
                paged = [*paged, []]
                cells = size
            paged[-1].append(table)
        return {"tables": paged[min(view.page, len(paged)) - 1], "pages": len(paged)}

    return _page(user, "tables", view, True, shown, **more)


@router.get(STUDY + "/tables")
def show_tables(user: TheUser, view: TheView) -> Response:
    return _tables(user, view)


@router.post(STUDY + "/tables")
def save_banner(user: TheAdmin, form: TheForm, view: TheView) -> Response:
    sent = forms.typed(form)
    study = user.store.study(user.study_id)
    request = banners.with_saved(study, view.request())
    name = sent.get("name", "")
    forget = sent.get("action") == "forget"
    patch = {view.saved: None} if forget else {name: {"banner": request.banner, "where": request.where}}
    try:
        if name in study.definition.banners and name != view.saved:
            raise Invalid(f"There is a banner {name} already. Choose another name, or delete that one first.")
        admin.run(user.store, study.id, validated(ChangeSettings, {"banners": patch}), user.key.id)
    except forms.MENDABLE as error:
        return _tables(user, view, problem=error.detail)
    return user.go(f"/tables?{view.query(saved=name, banner=[], where=[], done='forget' if forget else 'saved')}")


@router.get(STUDY + "/tables.xlsx")
def download_view(user: TheUser, view: TheView) -> Response:
    """The figures that are on screen, from the same book."""
    book = _book(user, view, True, with_trend=True).value
    study = user.store.study(user.study_id)
    tables = [table for table in book.tables if table.question_id == view.id] if view.id else _found(book, view)
    book = book.model_copy(update={"tables": tables, "summaries": [] if view.id or view.search else book.summaries})
    book.notes = book.notes if view.weights else [*choices_for(user)["unweighted"], *book.notes]
    if book.trend:
        ids = {table.question_id for table in tables}
        series = [line for line in book.trend.series if line.question_id in ids]
        book.trend = book.trend.model_copy(update={"series": series})
    chunks = downloads.through_file(lambda path: workbook.write(path, study.definition.title or study.id, book), "xlsx")
    with user.store.files.take(study.id):
        return attachment(chunks, f"{study.id}-tables.xlsx")
