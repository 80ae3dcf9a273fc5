"""An admin's pages for open questions: the list of them, each one's codeframe, and the answers under each code."""

from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import Query, Response
from starlette.datastructures import FormData

from fieldwise.auth.service import digest
from fieldwise.coding import answers, codeframes, drafting, files, listing, progress, revising, uploads
from fieldwise.coding.codeframes import Change
from fieldwise.coding.schemas import DraftRequest, SetCoding
from fieldwise.errors import Conflict, Invalid, Unavailable, quoted, validated
from fieldwise.questionnaire.codeframes import Code, folded, put_in_nets
from fieldwise.studies.codings import Coding
from fieldwise.studies.definitions import SUPPLIED
from fieldwise.web import pages
from fieldwise.web.dashboard import forms
from fieldwise.web.dashboard.signin import STUDY, TheAdmin, TheForm, User, explain

router = pages.page_router(explain)

SPARE_ROWS = 3
ANSWERS_ON_A_PAGE = 200


@router.get(STUDY + "/coding")
def list_open_questions(user: TheAdmin, done: str = "") -> Response:
    so_far = user.kept("coding", lambda: progress.read(user.store, user.study_id, None))
    return user.page("coding", progress={one.question_id: one for one in so_far.value}, updated=so_far.at)


def _coding(user: User, question_id: str) -> Coding | None:
    study = user.store.study(user.study_id)
    return study.coded.get(answers.open_question(study, question_id, "id"))


def _as_rows(codes: list[Code], nets: dict[str, list[int]]) -> list[forms.Typed]:
    return [
        {"value": str(code.value), "label": code.label, "description": code.description}
        | {"nets": " | ".join(name for name, values in nets.items() if code.value in values)}
        for code in codes
    ]


def _editor(
    user: User, question_id: str, rows: list[forms.Typed], sent: forms.Typed, status: int = 200, **more: Any
) -> Response:
    store = user.store
    study = store.study(user.study_id)
    number = answers.open_question(study, question_id, "id")
    coding = study.coded.get(number)
    models = [("", "People alone"), (SUPPLIED, "A model elsewhere, whose codes I upload")]
    names = dict.fromkeys([*store.settings.models, *filter(None, [coding.called_model if coding else None])])
    models += [(name, f"The model {name}") for name in names]
    return user.page(
        "codeframe",
        status,
        tab="coding",
        question=study.questions[number],
        coding=coding,
        counts=listing.counts(store, study.id, question_id) if coding else {},
        rows=rows + [{}] * SPARE_ROWS,
        sent=sent,
        models=models,
        drafters=list(store.settings.models),
        drafter=drafting.usual_model(study, number, store.settings),
        **{"proposed": None, "stored": None, "notices": []} | more,
    )


def _as_stored(user: User, question_id: str, status: int = 200, **more: Any) -> Response:
    coding = _coding(user, question_id)
    rows = _as_rows(coding.codeframe.codes, coding.codeframe.nets) if coding else []
    rows = [row | {"was": row["value"]} for row in rows]
    sent = {"model": (coding and coding.model) or "", "edition": str(coding.edition if coding else 0)}
    return _editor(user, question_id, rows, sent, status, **more)


@router.get(STUDY + "/codeframe")
def show_codeframe(user: TheAdmin, id: str = "", done: str = "") -> Response:
    return _as_stored(user, id)


def _wanted(rows: list[forms.Typed], sent: forms.Typed, before: Coding | None) -> SetCoding:
    """Read the editor's table. A row with no value gets one that no code has had."""
    typed = [int(row["value"]) for row in rows if row.get("value", "").isdecimal()]
    last = max([*typed, before.highest_value if before else 0])
    codes = []
    nets = dict[str, list[int]]()
    merged = dict[Any, list[int]]()
    for row in (row for row in rows if not row.get("remove")):
        if not row.get("label"):
            raise Invalid("Give every code a label, or tick Remove beside it.")
        last += not row.get("value")
        fields = {"value": forms.number(row.get("value") or str(last)), "label": row["label"]}
        code = validated(Code, fields | {"description": row.get("description", "")}, f"{quoted(row['label'])}, ")
        put_in_nets(nets, row.get("nets", ""), code.value)
        if row.get("into"):
            merged.setdefault(forms.number(row["into"]), []).append(code.value)
        else:
            codes.append(code)
    _require_merged_rows_stay(rows, merged)
    _take_merged_out(nets, merged)
    reworded = _reworded(rows, codes, before) if before and sent.get("reworded") else []
    fields = {"model": sent.get("model") or None, "codes": codes, "nets": nets, "merged": merged, "reworded": reworded}
    return validated(SetCoding, fields)


def _require_merged_rows_stay(rows: list[forms.Typed], merged: dict[Any, list[int]]) -> None:
    """Refuse a merge whose rows are removed or renumbered in the same save, since a merge goes by values."""
    for row in (row for row in rows if row.get("was")):
        is_in_a_merge = row.get("into") or forms.number(row["was"]) in merged
        if is_in_a_merge and (row.get("remove") or row.get("value") != row["was"]):
            raise Invalid(f"Code {row['was']} is part of a merge, so keep its row and its value until that is saved.")


def _take_merged_out(nets: dict[str, list[int]], merged: dict[Any, list[int]]) -> None:
    """Take merged codes out of the nets. Refuse if a net is written beside only one side of a merge."""
    pairs = [(value, into) for into, taken_in in merged.items() for value in taken_in]
    for name, members in nets.items():
        for value, into in pairs:
            if (value in members) != (into in members):
                cause = f"Code {value} is merged into {into}, and only one of them is in the net {quoted(name)}"
                raise Invalid(f"{cause}. Write that net beside both codes, or beside neither.")
        nets[name] = [member for member in members if member not in dict(pairs)]


def _reworded(rows: list[forms.Typed], codes: list[Code], before: Coding) -> list[int]:
    """List the codes that have new words. Each stored row says which value it `was`, so none takes another's checks."""
    earlier = {str(code.value): code for code in before.codeframe.codes}
    for row in (row for row in rows if row.get("was") in earlier):
        if row.get("remove") or row.get("into"):
            del earlier[row["was"]]
        elif row.get("value") != row["was"]:
            old = earlier.pop(row["was"])
            if any(folded(row.get(name, "")) != folded(getattr(old, name)) for name in ("label", "description")):
                raise Invalid(f"{quoted(old.label)} has both new words and a new value; {revising.IN_TWO_STEPS}.")
    return [code.value for code in codes if earlier.get(str(code.value), code) != code]


def _save(user: User, question_id: str, rows: list[forms.Typed], sent: forms.Typed) -> Response:
    """Save the codeframe. A change that will cost money, or undo any work, is shown first and must be confirmed."""
    before = _coding(user, question_id)
    if sent.get("edition") != str(before.edition if before else 0):
        raise Conflict("Someone has changed these codes since you opened them. Open the page again, in another tab.")
    wanted = _wanted(rows, sent, before)
    proposed = codeframes.put(user.store, user.study_id, question_id, wanted, Change(user.key.id, dry_run=True))
    starts_calls = proposed.cost and (proposed.cost.calls or before is None or before.model != wanted.model)
    token = digest(wanted.model_dump_json())
    if (starts_calls or proposed.notes) and sent.get("action") != f"confirm {token}":
        return _editor(user, question_id, rows, sent, proposed=proposed, token=token)
    codeframes.put(user.store, user.study_id, question_id, wanted, Change(user.key.id))
    return user.go(f"/codeframe?{urlencode({'id': question_id, 'done': 'saved'})}")


def _act(user: User, question_id: str, form: FormData, rows: list[forms.Typed], sent: forms.Typed) -> Response:
    store = user.store
    action = sent.get("action", "")
    unsaved = "Nothing is saved yet. Look them over, and press Save."
    if action == "draft":
        wanted = validated(DraftRequest, {"model": sent.get("drafter")})
        drafted = drafting.draft(store, user.study_id, question_id, wanted, user.key.id)
        notice = f"These codes were drafted from {drafted.answers_sent:,} answers. {unsaved}"
        quoting = "Analysts see the labels, so reword any that quotes an answer. Then choose who codes the answers."
        return _editor(user, question_id, _as_rows(drafted.codes, {}), sent, notices=[notice, quoting])
    if action == "read":
        before = _coding(user, question_id)
        read = files.codeframe(forms.file_in(form), question_id, before)
        nets = before.codeframe.nets if before and read.nets is None else read.nets
        ignored = [f"Columns not read: {', '.join(read.ignored_columns)}"] if read.ignored_columns else []
        notices = [f"These codes are from the file. {unsaved}", *ignored, *read.notes]
        return _editor(user, question_id, _as_rows(read.codes, nets or {}), sent, notices=notices)
    if getattr(form.get("file"), "filename", ""):
        raise Invalid("You chose a file. Choose it again and press “Read the file”, or save without it.")
    return _save(user, question_id, rows, sent)


@router.post(STUDY + "/codeframe")
def edit_codeframe(user: TheAdmin, form: TheForm, id: str = "", done: str = "") -> Response:
    sent = forms.typed(form)
    try:
        if sent.get("action") == "delete":
            codeframes.remove(user.store, user.study_id, id, user.key.id)
            return user.go("/coding?done=uncoded")
        if sent.get("action") == "upload":
            file = forms.file_in(form)
            stored = uploads.codes(user.store, user.study_id, id, file, sent.get("by") == "model", user.key)
            return _as_stored(user, id, stored=stored)
    except forms.MENDABLE as error:
        return _as_stored(user, id, 422, problem=error.detail)
    rows = forms.rows(sent, "codes")
    try:
        return _act(user, id, form, rows, sent)
    except (*forms.MENDABLE, Unavailable) as error:
        return _editor(user, id, rows, sent, 422, problem=error.detail)


@router.get(STUDY + "/coded-answers")
def list_answers(
    user: TheAdmin, id: str = "", code: str = "", page: Annotated[int, Query(ge=1, le=10_000)] = 1, done: str = ""
) -> Response:
    study = user.store.study(user.study_id)
    number = answers.coded_question(study, id, "id")
    start = (page - 1) * ANSWERS_ON_A_PAGE
    found = listing.coded_answers(user.store, study.id, id, forms.number(code), start, ANSWERS_ON_A_PAGE)
    return user.page(
        "coded_answers",
        tab="coding",
        question=study.questions[number],
        labels={one.value: one.label for one in study.coded[number].codeframe.codes},
        counts=listing.counts(user.store, study.id, id),
        code=code,
        found=found,
        page=page,
        pages=-(-found.count // ANSWERS_ON_A_PAGE),
    )
