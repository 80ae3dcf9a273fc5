"""Who is making a request, and what they may read.

Whatever shows figures or people takes a `Caller`, and none has a default for it. So code that forgets to pass one
fails, both in mypy and when it runs, and shows nothing.
"""

from dataclasses import dataclass
from enum import StrEnum

from fieldwise.errors import Forbidden


class Role(StrEnum):
    ADMIN = "admin"
    ANALYST = "analyst"
    """Reads one study's results, but no person's rows and no figure that rests on few people."""
    CHECKER = "checker"
    """Checks one study's open answers as they are handed out, and reads nothing else."""
    FIELD = "field"
    """A survey platform, which is trusted to say who a respondent is."""
    PUBLIC = "public"
    """A respondent's own browser, which is not trusted."""
    PREVIEW = "preview"
    """Someone who tries a study's pages before it opens."""


@dataclass(frozen=True)
class Caller:
    id: str
    """The id of the caller's key, as it appears in the audit log."""
    role: Role
    study: str | None
    """The one study that the key was made for. An admin's key has none."""

    @property
    def is_admin(self) -> bool:
        return self.role is Role.ADMIN

    def require(self, roles: tuple[Role, ...], study_id: str | None) -> None:
        """Refuse the caller unless they are an admin, or have one of these roles in this study."""
        if self.is_admin:
            return
        if self.role not in roles:
            allowed = " or ".join((*roles, Role.ADMIN))
            raise Forbidden(f"this {self.role} key cannot do this; use a key with the role {allowed}")
        if study_id is not None and study_id != self.study:
            raise Forbidden("this key belongs to another study; use one made for this study")


SERVICE = Caller("service", Role.ADMIN, None)
"""The service itself, when it needs figures for its own work and shows them to no key."""
