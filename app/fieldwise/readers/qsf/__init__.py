"""Read a Qualtrics survey file (QSF), following its flow."""

from typing import Any

from fieldwise.readers import wording
from fieldwise.readers.assembly import Assembly
from fieldwise.readers.qsf import blocks
from fieldwise.readers.qsf.flow import Flow
from fieldwise.readers.qsf.questions import keyed, tag_of
from fieldwise.readers.qsf.survey import Survey
from fieldwise.readers.questionnaires import Fields, Questionnaire


def read(file: Fields) -> Questionnaire:
    elements: dict[str, list[Any]] = {}
    for element in file["SurveyElements"]:
        elements.setdefault(element["Element"], []).append(element["Payload"])
    payloads = {payload["QuestionID"]: payload for payload in elements.get("SQ", [])}
    by_id = {block["ID"]: block for payload in elements.get("BL", []) for block in keyed(payload).values() if block}
    steps = (
        elements["FL"][0].get("Flow") or []
        if "FL" in elements
        else [{"Type": "Block", "ID": block_id} for block_id in by_id]
    )
    survey = Survey(payloads, by_id, keyed(file.get("SurveyEntry")).get("SurveyBrandID"))
    flow = Flow(survey, steps)
    result = survey.result
    assembly = Assembly(result, survey.ids)
    for module in flow.modules():
        blocks.add(assembly, survey, module)
    for name, condition in survey.screeners:
        assembly.add_screener(name, condition)
    assembly.finish()
    flow.finish()
    for block in by_id.values():
        for entry in block.get("BlockElements") or []:
            payload = payloads.pop(entry.get("QuestionID"), None)
            if payload and block["ID"] not in survey.modules:
                cause = "it is in the trash" if block.get("Type") == "Trash" else "its block is not in the survey flow"
                result.skip(tag_of(payload), cause)
    for payload in payloads.values():
        result.skip(tag_of(payload), "it is in no block of the survey")
    for quota in elements.get("QO", []):
        result.skip(str(keyed(quota).get("Name") or "a quota"), "it is a Qualtrics quota; set it again in quotas")
    for options in map(keyed, elements.get("SO", [])):
        _note_options(result, options)
    return result


def _note_options(result: Questionnaire, options: Fields) -> None:
    ending = options.get("SurveyTermination")
    name = "survey options"
    if ending == "Redirect" and options.get("EOSRedirectURL"):
        result.note(name, f"it ends by redirecting to {options['EOSRedirectURL']}; for that, set link.complete_url")
    if ending == "DisplayMessage":
        result.note(name, "it ends with a message from the account's library; put that in link.words.finished")
    for part in ("Header", "Footer"):
        if words := wording.plain(str(options.get(part) or "")):
            result.note(name, f"the {part.lower()} of every page is not shown: {words}")
    if options.get("BackButton") == "false":
        result.note(name, "it has no back button, and the hosted pages do; to remove it, set link.back to false")
    if options.get("PasswordProtection") == "true":
        result.note(name, "the pages have no password")
