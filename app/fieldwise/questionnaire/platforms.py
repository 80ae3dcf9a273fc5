"""What a kind of question needs in order to read its answer from another platform's webhook."""

from typing import Any, Protocol

Fields = dict[str, Any]
LIMESURVEY_OTHER = "-oth-"  # LimeSurvey sends this code for the option "other".


class PlatformFields(Protocol):
    """The fields of one response, as a platform sent them. Whatever no question takes is reported as unread."""

    def find(self, name: str) -> str | None:
        """Return the platform's spelling of a field's name, or None if no such field is left."""

    def take(self, name: str) -> Any:
        """Remove a field and return its value, or None if there is no such field."""

    def strays(self, question_id: str) -> Fields:
        """Return the filled-in fields that are named as parts of a question, and that nothing has taken."""
