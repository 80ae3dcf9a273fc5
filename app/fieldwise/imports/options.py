"""What a user can say about how an uploaded table is to be read."""

from typing import Literal

from pydantic import Field

from fieldwise.errors import Invalid
from fieldwise.imports.attributes import Minus99
from fieldwise.questionnaire.answers import AnswerFormat
from fieldwise.records.rows import Blanks
from fieldwise.spreadsheets.uploads import Encoding
from fieldwise.values import Name, Schema

Unticked = Literal["none", "not_shown"]


class TableOptions(Schema):
    id_column: Name | None = Field(None, description="The file's column of ids.")
    encoding: Encoding = None

    def require_none_for_json(self) -> None:
        for name, value in self:
            if value and name != "dry_run":
                raise Invalid(f"{name}: this is for a CSV or xlsx file, and the body is JSON; leave it out")


class PeopleOptions(TableOptions):
    weight_column: Name | None = Field(None, description="The file's column of survey weights, or none.")
    minus_99: Minus99 | None = Field(None, description="What -99 is, where it could be a number.")
    keep_na: bool = Field(False, description="In attributes NA is a value, such as North America.")


class AnswerOptions(PeopleOptions):
    id_prefix: Name | None = Field(None, description="For a file with no ids: each is this and the row's number.")
    answer_format: AnswerFormat | None = None
    unticked: Unticked | None = Field(
        None, description="What a blank is in a tick-all question, where that is unclear."
    )
    ticked: Name | None = Field(None, description="What a tick is in a column for one option, where that is unclear.")
    blanks: Blanks | None = Field(None, description="What a blank rotating unit means, where that is unclear.")
    clear_blanks: bool = Field(False, description="A blank cell takes back the answer that is stored.")


class ImportOptions(TableOptions):
    dry_run: bool = Field(False, description="Report what would happen, and store nothing.")
    overwrite: bool = Field(False, description="Let values that have been corrected since come back.")


class PoolImport(ImportOptions, PeopleOptions):
    pass


class AnswerImport(ImportOptions, AnswerOptions):
    pass
