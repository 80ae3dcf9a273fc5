"""The words with which files say that an option was ticked, or was not."""

from fieldwise.questionnaire.labels import folded
from fieldwise.questionnaire.placeholders import MISSING_CODES, NO_VALUE
from fieldwise.values import as_number, as_text

# A cell is a tick, the lack of one, or None if it says nothing.
Marks = dict[str, bool | None]

_TICKED = (
    "1|yes|y|true|t|x|on|checked|selected|chosen|ticked|mentioned|quoted|marked|✓|✔|☑|☒|ja|j|wahr|ausgewählt|gewählt|genannt"
    "|oui|vrai|coché|sí|verdadero|sim|verdadeiro|vero|waar|kyllä|jah|tak|ano|áno|igen|da|да|так|evet|ναι|نعم|כן|はい|是|예"
)
_UNTICKED = (
    "0|no|n|false|f|off|unchecked|unselected|unticked|not checked|not selected|not chosen|not ticked|not mentioned"
    "|not quoted|not marked"
    "|☐|nein|falsch|nicht gewählt|nicht ausgewählt|nicht genannt|non|faux|non coché|falso|não|nee|onwaar"
    "|nej|nei|ei|nie|ne|nem|nu|нет|не|ні|hayır|όχι|لا|לא|いいえ|否|아니요|아니오"
)
MARKS: Marks = {
    **dict.fromkeys(folded(_TICKED).split("|"), True),
    **dict.fromkeys(folded(_UNTICKED).split("|"), False),
    **dict.fromkeys([*NO_VALUE, "-", "<na>", *map(str, MISSING_CODES)]),
}


def as_mark(cell: str) -> str:
    number = as_number(cell)
    return folded(cell) if number is None else str(as_text(number))
