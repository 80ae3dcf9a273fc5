"""Have a model propose a codeframe from a sample of a question's answers. Only what the call cost is stored."""

import asyncio
import random

from fieldwise.coding import answers
from fieldwise.coding.schemas import Drafted, DraftRequest
from fieldwise.errors import Conflict, Unavailable
from fieldwise.predictions import coding_prompts
from fieldwise.predictions.asking import Asker
from fieldwise.predictions.coding_prompts import Theme
from fieldwise.predictions.prompts import StructuredPrompt
from fieldwise.predictions.replies import Result
from fieldwise.predictions.usage import changing_usage
from fieldwise.questionnaire.codeframes import LONGEST_DESCRIPTION, LONGEST_LABEL, Code, folded
from fieldwise.records.store import Store
from fieldwise.settings import Settings
from fieldwise.studies.study import Study
from fieldwise.values import CONTROL

LONGEST_ANSWER = 500  # A draft is shown this many characters of each answer.
TOKENS_FOR_A_CODE = 100
SLOWER = 5  # A draft may take this many times as long as the model's other calls.
MOST_CALLS = 4
CAUSES = {
    "refused": "it refused",
    "filtered": "its provider's filter stopped it",
    "too_long": "the request was too long for it",
    "cut_off": "its reply was cut off",
}


def usual_model(study: Study, number: int, settings: Settings) -> str:
    coding = study.coded.get(number)
    names = coding and coding.called_model, study.definition.model
    return next((name for name in names if name in settings.models), "default")


def draft(store: Store, study_id: str, question_id: str, wanted: DraftRequest, actor: str) -> Drafted:
    """Ask for a draft. If the request or its reply is too long for the model, ask again with half the answers."""
    with store.files.take(study_id), store.read(study_id) as reader:
        study = reader.study
        number = answers.open_question(study, question_id)
        name = wanted.model or usual_model(study, number, store.settings)
        model = store.settings.model(name)
        texts = list(answers.counted_texts(reader, number).values())
    if not texts:
        raise Conflict("the question has no answers yet to draft from; wait for some, or upload a codeframe")
    # Common answers are likelier to be drawn, and none is sent twice.
    random.Random(study.secret).shuffle(texts)
    sample = list({folded(text): text[:LONGEST_ANSWER] for text in texts}.values())[: wanted.answers]
    longer = {"max_output_tokens": model.max_output_tokens + TOKENS_FOR_A_CODE * wanted.most_codes}
    model = model.model_copy(update=longer | {"timeout_seconds": SLOWER * model.timeout_seconds})
    asker = Asker(name, model, store.settings.redis_url, attempts=1)
    for _ in range(MOST_CALLS):
        prompt = coding_prompts.to_draft(study.questions[number], sample, wanted.most_codes)
        result = _call(store, study_id, asker, prompt, actor, {"question": question_id, "answers": len(sample)})
        if result.outcome not in ("too_long", "cut_off") or len(sample) == 1:
            break
        sample = sample[: len(sample) // 2]
    codes = _codes(result.content.codes)[: wanted.most_codes] if result.action == "done" else []
    if not codes:
        cause = result.cause or CAUSES.get(result.outcome, "its reply was not a list of codes")
        raise Unavailable(f"the model {name} gave no draft, since {cause}; try again, or upload a codeframe")
    return Drafted(codes=codes, model=name, answers_sent=len(sample))


def _call(
    store: Store, study_id: str, asker: Asker, prompt: StructuredPrompt, actor: str, detail: dict[str, object]
) -> Result:
    """Make one call, within the study's budget for models."""
    with store.write(study_id) as tx, changing_usage(tx) as usage:
        if not usage.room(tx, pool=False):
            raise Conflict("the study's llm_budget is used up; raise it first")
        usage.calls += 1
        tx.audit(actor, "draft codeframe", model=asker.name, **detail)
    (result,) = asyncio.run(asker.results([prompt]))
    with store.write(study_id) as tx, changing_usage(tx) as usage:
        usage.charge(asker.model, result)
        usage.count(result.outcome)
    return result


def _codes(themes: list[Theme]) -> list[Code]:
    """Number the themes, without any that repeats another or has no label."""
    codes = dict[str, Code]()
    for theme in themes:
        label, description = (" ".join(CONTROL.sub(" ", text).split()) for text in (theme.label, theme.description))
        label = label[:LONGEST_LABEL]
        if folded(label):
            code = Code(value=len(codes) + 1, label=label, description=description[:LONGEST_DESCRIPTION])
            codes.setdefault(folded(label), code)
    return list(codes.values())
