"""What it will cost for a model to code a question's answers."""

import sqlalchemy as sa

from fieldwise.coding import answers
from fieldwise.coding.schemas import Cost
from fieldwise.predictions.codes import rows
from fieldwise.predictions.coding_prompts import Coder
from fieldwise.predictions.usage import Usage
from fieldwise.records.code_rows import digest_of
from fieldwise.records.store import StudyReader
from fieldwise.settings import Model
from fieldwise.studies.codings import Coding

USUAL_OUTPUT_TOKENS = 20
USUAL_ANSWER = "An answer of about the usual length, in the respondent's own words"
SAMPLED = 200  # A call's size is forecast from this many answers.


def forecast(reader: StudyReader, number: int, coding: Coding, model: Model) -> Cost:
    """Count a call for each distinct answer that the model has not coded under these codes."""
    study = reader.study
    is_coded = (rows.state == "done") & (rows.model == coding.model) & rows.edition.in_(coding.whole_editions())
    query = sa.select(rows.digest).where(rows.study == study.pk, rows.question == number, is_coded)
    coded = set(reader.connection.scalars(query))
    distinct = dict.fromkeys(answers.counted_texts(reader, number).values())
    texts = [text for text in distinct if digest_of(study, text) not in coded]
    coder = Coder.of(study.questions[number], coding.codeframe)
    sample = texts[:: len(texts) // SAMPLED + 1] or [USUAL_ANSWER]
    tokens = sum(coder.prompt(text).tokens for text in sample) / len(sample)
    price = model.price(tokens, USUAL_OUTPUT_TOKENS)
    usage = Usage.model_validate(reader.row.usage)
    budget = study.definition.llm_budget
    is_priced = model.input_price is not None
    return Cost(
        calls=len(texts),
        input_tokens_per_call=round(tokens),
        money_per_call=price if is_priced else None,
        money=len(texts) * price if is_priced else None,
        within_budget=usage.calls + len(texts) <= budget.calls and usage.money + len(texts) * price <= budget.money,
        prompt=coder.prompt("ANSWER").in_full,
    )
