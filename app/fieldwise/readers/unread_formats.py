"""Name the formats of questionnaire that are not read, so that nobody is told to mend a file that is sound."""

import re

from fieldwise.errors import Invalid
from fieldwise.spreadsheets.reading import File, key

_LIMESURVEY = "a LimeSurvey survey"
_REDCAP = "a REDCap data dictionary"
_MARKS = {
    rb"\A\W*(<\?xml[^>]*>)?\s*<document>.*<LimeSurveyDocType>": _LIMESURVEY,
    rb"\APK\x03\x04.*survey_\d+[\w.]*\.ls[srt]": "a LimeSurvey archive",
    rb"\A\W*(<\?xml[^>]*>)?\s*<ODM\b": "a REDCap project, or another ODM file",
    rb"\A\W*(<\?xml[^>]*>)?\s*<h:html\b": "an XForm",
    rb"\A\W*<\?xml": "an XML file",
    rb"\A\W*\[\[AdvancedFormat\]\]": "Qualtrics' text format",
    rb"\APK\x03\x04.*word/(_rels/)?document\.xml": "a Word document",
    rb"\A%PDF-": "a PDF",
}
_COLUMNS = {
    ("variable/fieldname", "formname", "fieldtype"): _REDCAP,
    ("fieldname", "formname", "fieldtype"): _REDCAP,
    ("class", "type/scale", "name"): _LIMESURVEY,
    ("type", "name", "label"): "an XLSForm",
    ("listname", "name", "label"): "an XLSForm",
}
_OUR_COLUMNS = {"kind", "options", "value", "text"}


def _refusal(file: File, what: str) -> Invalid:
    return Invalid(
        f"{file.name}: this is {what}, which Fieldwise does not read. It reads a Qualtrics survey (QSF), a SurveyJS "
        "one, or a table with the columns id, text and options"
    )


def refuse_by_content(file: File) -> None:
    for pattern, what in _MARKS.items():
        if re.search(pattern, file.data[:4096], re.DOTALL):
            raise _refusal(file, what)


def refuse_by_header(file: File, cells: list[str]) -> None:
    names = {key(re.split("::?", cell)[0]) for cell in cells}  # An XLSForm names each language, as in label::English.
    for columns, what in _COLUMNS.items():
        if names.issuperset(columns) and (what == _LIMESURVEY or names.isdisjoint(_OUR_COLUMNS)):
            raise _refusal(file, what)
