"""What a user can say about a data file's columns, in place of our guesses."""

from typing import Literal, cast, get_args

from pydantic import Field

from fieldwise.errors import Invalid, quoted
from fieldwise.spreadsheets.data_files import DataFile, VariableSet
from fieldwise.values import Name, Schema, Text, as_number, as_text

# A `choice` has an order if its labels show one. A `scale` has one, and a `list` has none.
Role = Literal["choice", "scale", "list", "number", "text", "multi", "attribute", "id", "weight", "ending", "ignore"]
ROLES = get_args(Role)
NONE = "none"


class Corrections(Schema):
    id_column: Name | None = Field(None, description="The column of ids, or none to number the rows.")
    weight_column: Name | None = Field(None, description="The column of survey weights, or none.")
    column: list[Text] = Field([], max_length=5000, description=f"COLUMN=ROLE, one of {', '.join(ROLES)}; repeat it.")
    missing: list[Text] = Field([], max_length=5000, description="COLUMN=98,99: all its missing values; repeat it.")
    values: list[Text] = Field([], max_length=5000, description="COLUMN=0..100, or COLUMN=Low|Middle|High; repeat it.")
    multi: list[Text] = Field([], max_length=2000, description="ID=COLUMN,COLUMN: one multi-select; repeat it.")

    def roles(self, data: DataFile) -> dict[str, Role]:
        roles = {}
        for text in self.column:
            name, _, role = text.rpartition("=")
            if role.strip() not in ROLES:
                raise Invalid(f"write {quoted(text)} as COLUMN=ROLE, with one of {', '.join(ROLES)}", "column")
            roles[data.variable(name.strip(), "column").name] = cast(Role, role.strip())
        for role, named in (("id", self.id_column), ("weight", self.weight_column)):
            if named and (named != NONE or NONE in data.variables):
                roles[data.variable(named, f"{role}_column").name] = cast(Role, role)
            if list(roles.values()).count(cast(Role, role)) > 1:
                raise Invalid(f"only one column can be the {role}", "column")
        return roles

    def set_missing(self, data: DataFile) -> None:
        for text in self.missing:
            name, equals, listed = text.rpartition("=")
            if not equals:
                raise Invalid(f"write {quoted(text)} as COLUMN=98,99, or as COLUMN= if it has none", "missing")
            variable = data.variable(name.strip(), "missing")
            known = {*variable.counts, *variable.labels}
            # A label may hold a comma, so bars can stand between the values instead.
            parts = [part.strip() for part in listed.split("|" if "|" in listed or listed in known else ",")]
            cells = {part if part in known else as_text(as_number(part)) or part for part in parts if part}
            for cell in cells - known:
                raise Invalid(f"{quoted(variable.name)} has no value {quoted(cell)}", "missing")
            # Stata's .a to .z are no numbers, and so cannot be answers.
            letters = {cell for cell in variable.missing if not variable.is_text and as_number(cell) is None}
            variable.missing = cells | letters
            variable.is_missing_settled = True

    def set_values(self, data: DataFile) -> None:
        for text in self.values:
            name, _, stated = text.partition("=")
            variable = data.variable(name.strip(), "values")
            low, _, high = (as_number(part.strip()) for part in stated.partition(".."))
            if low is not None and high is not None and low < high:
                variable.ends = float(low), float(high)
            elif "|" in stated and variable.is_text and not variable.labels:
                known = {cell.casefold(): cell for cell in variable.counts}
                parts = (part.strip() for part in stated.split("|"))
                variable.order = list(dict.fromkeys(known.get(part.casefold(), part) for part in parts if part))
            else:
                forms = "COLUMN=0..100 or, for words with no codes, as COLUMN=Low|Middle|High"
                raise Invalid(f"write {quoted(text)} as {forms}", "values")

    def sets(self, data: DataFile) -> dict[str, VariableSet]:
        sets = {}
        seen = set[str]()
        for text in self.multi:
            name, _, listed = text.partition("=")
            parts = listed.split("|" if "|" in listed else ",")
            members = [data.variable(part.strip(), "multi").name for part in parts if part.strip()]
            if not name.strip() or len(set(members) - seen) < max(len(members), 2):
                raise Invalid(f"write {quoted(text)} as ID=COLUMN,COLUMN, with columns that are in no other", "multi")
            seen.update(members)
            sets[name.strip()] = VariableSet("", members)
        return sets
