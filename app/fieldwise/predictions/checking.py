"""Try a model with one made-up request, and say what it supports or what is wrong."""

import time

from fieldwise.predictions import prompts
from fieldwise.predictions.asking import Asker
from fieldwise.questionnaire.kinds.single import SingleQuestion
from fieldwise.questionnaire.options import Option
from fieldwise.settings import Model

QUESTION = SingleQuestion(
    id="check", text="Do you drink tea?", options=[Option(value=0, label="No"), Option(value=1, label="Yes")]
)


async def check(model: Model) -> tuple[bool, str]:
    if model.api_key_env and not model.key:
        return False, f"the variable {model.api_key_env} is not set"
    asker = Asker(model.model, model, attempts=1)
    began = time.monotonic()
    (result,) = await asker.results([prompts.build(QUESTION, {"habits": "drinks tea every morning"}, [])])
    if result.action != "done":
        advice = "; raise max_output_tokens" if result.outcome == "cut_off" else ""
        return False, result.cause or f"it replied, but the outcome was {result.outcome}{advice}"
    supports = {
        "a schema": "schema" in asker.features,
        "temperature 0": "temperature" in asker.features,
        "logprobs": result.distribution,
    }
    listed = ", ".join(f"{name}: {'yes' if present else 'no'}" for name, present in supports.items())
    unpriced = "; it has no prices, so only the limit on calls applies" if model.input_price is None else ""
    return True, f"answered in {time.monotonic() - began:.1f} s; {listed}{unpriced}"
