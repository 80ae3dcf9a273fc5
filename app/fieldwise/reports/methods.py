"""A draft methods statement, by the eleven disclosure elements of AAPOR's code (2021)."""

import re
from typing import Any

import numpy as np
from bs4 import BeautifulSoup

from fieldwise.analysis import banners, bases, rows, weights, withholding
from fieldwise.analysis.books import TablesRequest
from fieldwise.analysis.disclosure import too_few
from fieldwise.analysis.figures import Method, estimated
from fieldwise.analysis.means import NONE, wanted
from fieldwise.analysis.modelled import check
from fieldwise.analysis.modelled.model import modelled_columns
from fieldwise.analysis.people import Cut, People
from fieldwise.analysis.representation import Representation
from fieldwise.auth.callers import Caller
from fieldwise.errors import Invalid
from fieldwise.fielding import stopping
from fieldwise.predictions import prompts
from fieldwise.predictions.usage import Usage
from fieldwise.records import frame_cache
from fieldwise.records.design_weights import weighed
from fieldwise.records.store import Store, StudyReader
from fieldwise.reports import coding
from fieldwise.reports.fieldwork import Fieldwork
from fieldwise.reports.markdown import templates
from fieldwise.studies.definitions import Link, Quota


def _pictures(html: str | None) -> list[str]:
    """List each picture's address, after its description if it has one."""
    images = BeautifulSoup(html, "html.parser").find_all("img") if html and "<img" in html else []
    return [", ".join(str(image[name]) for name in ("alt", "src") if image.get(name)) for image in images]


def _quotas(reader: StudyReader, least: int) -> list[Quota]:
    """List the quotas, without those that too few people are in for the reader to be told of them."""
    complete = reader.tallies.interviews.complete_in
    return [quota for quota in reader.study.definition.quotas if not too_few(complete.get(quota.id, 0), least)]


def _precision(total: Cut, request: TablesRequest) -> dict[str, Any]:
    """Summarise the precision of the topline's rows, as shares of each one's range."""
    study = total.people.study
    method = Method.of(request)
    table = rows.TableRows(study, wanted(study, request), request.dont_know == "in", request.box)
    alone = method.of_answers_alone()
    full, no_llm, human = (
        estimated([total], table.plan.families, way) for way in (method, alone._replace(borrows=method.borrows), alone)
    )
    quantities = table.quantities
    withheld = [
        quantity for quantity in quantities if full.cells.reason[0, full.places[quantity]] in withholding.WITHHELD
    ]
    quantities = [quantity for quantity in quantities if not full.cells.reason[0, full.places[quantity]]]
    places = [full.places[quantity] for quantity in quantities]
    spans = [quantity.measure.span for quantity in quantities]

    is_closed = np.array([quantity.number not in study.coded for quantity in quantities], bool)

    def median_and_largest(sizes: Any, among: Any = slice(None)) -> list[str]:
        points = (100 * np.abs(sizes[0, places]) / spans)[among]
        return [f"{summarise(points):.1f}" for summarise in (np.median, np.max)] if points.max(initial=0) > 1e-9 else []

    answers = {
        number: max(
            int(full.cells.n[0, full.places[heading.quantity]]) for heading in headings if heading.kind != "dont_know"
        )
        for number, headings in table.by_question.items()
    }
    return {
        "answers": answers,
        "reach_notes": Representation([total], table.by_question).on_reach(),
        "withheld": list(dict.fromkeys(study.questions[quantity.number].id for quantity in withheld)),
        "why_withheld": withholding.notes_on(
            np.where(full.cells.reason == withholding.MODEL_ALONE, NONE, full.cells.reason)
        ),
        "margins": median_and_largest((full.cells.ends.high - full.cells.ends.low) / 2),
        "borrowed": median_and_largest(no_llm.cells.ends.value - human.cells.ends.value, is_closed),
        "predicted": median_and_largest(full.cells.ends.value - no_llm.cells.ends.value, is_closed),
        "coded": coding.described(total, full, table.by_question),
    }


def _models(store: Store, reader: StudyReader) -> list[dict[str, Any]]:
    """Describe each predictor, with a prompt as it was sent. The person's own details are stand-ins."""
    study = reader.study
    models = []
    for predictor in filter(None, study.predictors.versions):
        attributes = dict.fromkeys(study.definition.attributes, "VALUE")
        history = [
            {"question": study.questions[study.question_numbers[name]].text_or_id, "answer": "ANSWER"}
            for name in predictor.model_sees
        ]
        questions = [study.predicted[number] for number in sorted(study.pooled) or study.predicted]
        prompt = prompts.build(questions[0], attributes, history, predictor.instructions) if questions else None
        known = store.settings.models
        names = [f"{name} (now set to {known[name].model})" if name in known else name for name in predictor.pinned]
        text = prompt.in_full if prompt else ""
        models.append({"predictor": predictor, "names": names or [predictor.model], "prompt": text})
    return models


def _modelled(cuts: list[Cut], request: TablesRequest) -> dict[str, Any] | None:
    """Describe the book's modelled figures and their check, or return None if it has none."""
    if not (request.modelled and modelled_columns(cuts)):
        return None
    study = cuts[0].people.study
    table = rows.TableRows(study, wanted(study, request), request.dont_know == "in", request.box)
    if not table.quantities:
        return None
    whole = check.whole_table(cuts, table, Method.of(request))
    if not whole.is_modelled.any():
        return None
    try:
        found = f"Each fifth of the respondents was held out in turn. {check.checked(whole).summary}"
    except Invalid:
        found = "The table has too few modelled figures, or too few answers, to show whether they came closer."
    return {"exceptions": whole.exceptions, "check": found}


def statement(store: Store, study_id: str, request: TablesRequest, caller: Caller) -> str:
    with frame_cache.with_reader(store, study_id, distributions=True) as (frame, reader):
        study = frame.study
        request = banners.with_saved(frame.study, request)
        people = People(frame, request, caller)
        columns, cuts, _ = banners.columns(people, request)
        filters = bases.filters_in_words(study, [people.variables.split(text, "where") for text in request.where])
        fieldwork = Fieldwork(reader, frame)
        precision = _precision(cuts[0], request)
        has_answered = fieldwork.has_answered()
        answered = [cut.respondents[has_answered[cut.respondents]] for cut in cuts]
        text = templates.get_template("methods.md").render(
            study=study,
            definition=study.definition,
            state=reader.row.state,
            request=request,
            columns=columns,
            modelled=_modelled(cuts, request),
            filters=filters,
            quotas=_quotas(reader, people.least),
            may_name_rare_values=people.least == 1,
            is_split=any(weighed(frame, number).is_sampled for number in frame.columns),
            unweighed=int((frame.respondent & (people.weight == 0)).sum()),
            weights=weights.report(people.variables, request),
            models=(models := _models(store, reader)),
            usage=Usage.model_validate(reader.row.usage),
            in_words=lambda condition: bases.in_words(study, condition),
            base_of=lambda number: bases.base_of(cuts[0], number, filters, request.dont_know == "in"),
            pictures=_pictures,
            asks_consent=lambda text: (study.definition.link or Link()).model_copy(update={"consent": text}).asks_first,
            fieldwork=fieldwork,
            sizes=[len(people) for people in answered],
            parts=fieldwork.parts(answered[0]),
            complete_in=reader.tallies.interviews.complete_in,
            stopped_early=stopping.early_stop(reader),
            # A reason is an admin's own words, and may name someone.
            reasons=fieldwork.exclusions() if caller.is_admin else {},
            drafts=fieldwork.changes("draft codeframe"),
            **precision,
        )
    # An indented block shows a prompt exactly, whatever it holds.
    shown = [*(model["prompt"] for model in models), *(question.prompt for question in precision["coded"])]
    blocks = ["".join(f"    {line}\n" for line in prompt.splitlines()) for prompt in shown]
    return re.sub(r"^<prompt (\d+)>$", lambda match: blocks[int(match[1])], text, flags=re.MULTILINE) + "\n"
