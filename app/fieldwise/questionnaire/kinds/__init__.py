"""One file for each kind of question, whose class has the file's name as its `kind`. Every file here is loaded."""

import importlib
import pkgutil
from typing import TYPE_CHECKING, Annotated, Any, Union

from pydantic import Discriminator, Tag, TypeAdapter, ValidationError

from fieldwise.errors import TAG, invalid
from fieldwise.questionnaire.question import Question


def _load(name: str) -> type[Question]:
    module = importlib.import_module(f"{__name__}.{name}")
    for member in vars(module).values():
        if isinstance(member, type) and issubclass(member, Question) and member.model_fields["kind"].default == name:
            return member
    raise TypeError(f'{module.__name__} needs a subclass of Question with the field kind: Literal["{name}"] = "{name}"')


KINDS = {module.name: _load(module.name) for module in pkgutil.iter_modules(__path__)}


def _tag(question: Any) -> str:
    """Tell a question's kind. A single choice or a number need not state it."""
    if not isinstance(question, dict):
        return f"{TAG}{getattr(question, 'kind', 'number')}"
    return f"{TAG}{question.get('kind') or ('single' if question.get('options') else 'number')}"


if TYPE_CHECKING:
    AnyQuestion = Question
else:
    AnyQuestion = Annotated[
        Union[*(Annotated[kind, Tag(TAG + name)] for name, kind in KINDS.items())],
        Discriminator(_tag, custom_error_type="kind", custom_error_message=f"kind must be one of {', '.join(KINDS)}"),
    ]
_ADAPTER = TypeAdapter[Question](AnyQuestion)


def read_question(fields: Any, where: str = "") -> Question:
    try:
        return _ADAPTER.validate_python(fields)
    except ValidationError as error:
        raise invalid(error.errors(), where) from None
