"""A draft methods statement, by the eleven disclosure elements of AAPOR's code (2021)."""

import re
from collections import Counter
from typing import Any

import jinja2
import numpy as np
import sqlalchemy as sa

from fieldwise.analysis import banners, bases, weights
from fieldwise.analysis.books import TablesRequest
from fieldwise.analysis.disclosure import too_few
from fieldwise.analysis.means import items_for, wanted
from fieldwise.analysis.people import People
from fieldwise.auth.service import Key
from fieldwise.db import tables
from fieldwise.fielding import stopping
from fieldwise.predictions import prompts
from fieldwise.predictions.usage import Usage
from fieldwise.questionnaire.measures import Figure
from fieldwise.records import frames
from fieldwise.records.store import Store, StudyReader
from fieldwise.stats.estimators import ESTIMATORS, Human
from fieldwise.studies import wording
from fieldwise.studies.definitions import Quota
from fieldwise.values import as_text, timestamp

_CHANGES = ("wording", "screeners")
_MARKUP = re.compile(r"([\\`*_\[\]<>|#&~!])")


def _as_text(value: Any) -> str:
    """Whatever is filled in stays text, on one line."""
    return _MARKUP.sub(r"\\\1", re.sub(r"\s+", " ", value if isinstance(value, str) else str(as_text(value))))


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("fieldwise.reports", ""),
    finalize=_as_text,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)


def _fieldwork(reader: StudyReader, viewer: Key) -> dict[str, Any]:
    answers, people, run = tables.answers.c, tables.people.c, reader.connection.execute
    spans = sa.select(answers.source, sa.func.min(answers.at), sa.func.max(answers.at)).group_by(answers.source)
    dates = {
        source: [timestamp(each)[:10] for each in ends]
        for source, *ends in run(spans.where(answers.study == reader.row.pk))
    }
    excluded = sa.select(people.exclusion).where(people.study == reader.row.pk, people.exclusion.is_not(None))
    reasons = Counter(run(excluded).scalars())
    count = reader.tallies.interviews.count
    dispositions = {
        "Completed": count("complete"),
        "Broke off": count("broke_off"),
        "Screened out": count("screened_out"),
        "Over quota, or found no place": count("over_quota", "full"),
        "Declined to consent": count("declined"),
        "Still answering": count("screening", "in_progress"),
        "Excluded": reasons.total(),
        "Erased": reader.row.erased,
    }
    audit = tables.audit.c
    query = sa.select(audit.at, audit.action, audit.detail).where(audit.study == reader.row.pk).order_by(audit.pk)
    log = [(timestamp(at)[:10], action, detail) for at, action, detail in run(query.where(audit.action.in_(_CHANGES)))]
    # A reason is an admin's own words, and may name someone.
    return {
        "dates": dates,
        "reworded": [(day, detail) for day, action, detail in log if wording.is_change(action, detail)],
        "rescreened": [(day, detail) for day, action, detail in log if action == "screeners"],
        "stopped_early": stopping.early_stop(reader),
        "dispositions": dispositions,
        "reasons": reasons if viewer.role == "admin" else {},
    }


def _quotas(reader: StudyReader, least: int) -> list[Quota]:
    """Without those that too few people are in for the reader to be told of them."""
    complete = reader.tallies.interviews.complete_in
    return [quota for quota in reader.study.definition.quotas if not too_few(complete.get(quota.id, 0), least)]


def _precision(people: People, request: TablesRequest) -> dict[str, Any]:
    """Over the means and the percentages, as shares of each one's range."""
    questions, group, found = wanted(people.study, request), people.matching(request.where) - 1, []
    for figure in (Figure("shares"), Figure()):
        items = items_for(people.study, figure, questions)
        sample = people.sample(items, group)
        borrowing = people.borrowing(sample, items, group) if request.borrows else None
        ours, no_llm, human = (
            estimator.fit(sample, request.confidence, False, each).estimate.of_group(0)
            for estimator, each in ((ESTIMATORS[request.estimator], borrowing), (Human(), borrowing), (Human(), None))
        )
        kept = (sample.answers[0] >= people.least) & [item.number in questions for item in items]
        found.append(
            np.array([(ours.high - ours.low) / 2, no_llm.value - human.value, ours.value - no_llm.value])[:, kept]
        )
    margins, borrowed, predicted = (
        [f"{100 * each(sizes):.1f}" for each in (np.median, np.max) if len(sizes)] for sizes in np.abs(np.hstack(found))
    )
    answers = {item.number: int(n) for item, n in zip(items, sample.answers[0], strict=True)}
    return {"answers": answers, "margins": margins, "borrowed": borrowed * bool(borrowing), "predicted": predicted}


def _models(store: Store, reader: StudyReader) -> list[dict[str, Any]]:
    """Each predictor, with a prompt as it was sent. The person's own details are stand-ins."""
    study, found = reader.study, []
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
        text = f"System: {prompt.system}\n\nUser: {prompt.user}" if prompt else ""
        found.append({"predictor": predictor, "names": names or [predictor.model], "prompt": text})
    return found


def statement(store: Store, study_id: str, request: TablesRequest, viewer: Key) -> str:
    with frames.with_reader(store, study_id, distributions=True) as (frame, reader):
        study, request = frame.study, banners.with_saved(frame.study, request)
        people = People(frame, request, viewer)
        columns, cuts, _ = banners.columns(people, request)
        filters = bases.filters_in_words(study, [people.variables.split(each, "where") for each in request.where])
        text = _templates.get_template("methods.md").render(
            study=study,
            definition=study.definition,
            state=reader.row.state,
            request=request,
            columns=columns,
            filters=filters,
            quotas=_quotas(reader, people.least),
            is_split=any(each.is_drawn for each in frame.columns.values()),
            unweighed=int((frame.counted & ~frame.uploaded & (people.weight == 0)).sum()),
            weights=weights.report(people.variables, request),
            models=(models := _models(store, reader)),
            usage=Usage.model_validate(reader.row.usage),
            in_words=lambda condition: bases.in_words(study, condition),
            base_of=lambda number: bases.base_of(people, number, filters, cuts[0].member, request.dont_know == "in"),
            **_fieldwork(reader, viewer),
            **_precision(cuts[0].people, request),
        )
    # An indented block shows a prompt exactly, whatever it holds.
    blocks = ["".join(f"    {line}\n" for line in each["prompt"].splitlines()) for each in models]
    return re.sub(r"^<prompt (\d+)>$", lambda found: blocks[int(found[1])], text, flags=re.MULTILINE) + "\n"
