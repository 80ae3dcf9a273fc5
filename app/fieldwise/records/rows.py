"""Rows as objects. Their fields are their tables' columns, in order."""

from dataclasses import dataclass, field
from typing import Any, Literal, NotRequired, Self, TypedDict

from fieldwise.questionnaire.answers import Given, Skip
from fieldwise.records import membership, runs
from fieldwise.studies.definitions import State
from fieldwise.studies.study import Study

Origin = Literal["respondent", "upload"]
AnswerSource = Literal["field", "import", "round", "off_route"]
# Someone `screening` has no place among the completes yet. `full` is someone who passed, and found none.
Disposition = Literal[
    "screening", "in_progress", "complete", "screened_out", "over_quota", "full", "declined", "broke_off"
]
ACTIVE: tuple[Disposition, ...] = ("screening", "in_progress")
TURNED_DOWN: tuple[Disposition, ...] = ("screened_out", "over_quota")
ENDED: tuple[Disposition, ...] = ("complete", *TURNED_DOWN)
REPORTED_AS: dict[Disposition | None, str] = {"screening": "in_progress", "full": "over_quota"}
# In the ledger, this stands in place of a unit for the price of a complete.
COMPLETE = -1
# This stands for several units that one row of a file brought.
IMPORTED = -2


class Offer(TypedDict):
    """What a person had a chance of at their draw."""

    # They had a chance of the study's first so many questions. This is 0 until they draw.
    questions: int
    stopped: list[int]  # They had no chance of these.
    # They did not draw these units, and a correction has ruled them out since.
    had_chance: NotRequired[list[int]]


Blanks = Literal["not_asked", "not_eligible"]


class FromFile(TypedDict):
    id: str  # This is the same for all the people of one file.
    blanks: NotRequired[Blanks]  # This is what a blank rotating unit means in it, if that has been said.
    # The questions that anyone answered in it, or in a later file that has this person. See `records.runs`.
    has: NotRequired[list[int | list[int]]]
    # These are the rest of a rotating unit of which a later file gave them only a part.
    not_given: NotRequired[list[int]]
    # An upload had ruled out these units for this person before.
    excluded: NotRequired[list[int]]


class WaitingTickAlls(TypedDict):
    """Blank tick-alls that wait for the answers which say whether they were shown. See `fielding.gates`."""

    tick_alls: list[int]
    first: dict[str, Any]  # This has the first value of each of their gates that has come.


# These are a prediction's priorities. One that is paired with an answer is fetched before one for the pool.
PAIRED = 0
POOL = 1


@dataclass
class StudyRow:
    """The study's own row, whose lock puts its writers in turn."""

    pk: int
    id: str
    secret: str
    created_at: float
    revision: int = 0
    tick: int = 0
    planned: int = 0
    state: State = "open"
    budget: int = 0
    spent: int = 0
    reserved: int = 0
    people: int = 0
    erased: int = 0
    next_expiry: float | None = None
    # Each of the rest belongs to one feature, whose module says what it holds.
    usage: dict[str, Any] = field(default_factory=dict)  # predictions.usage
    targets: dict[str, Any] | None = None  # analysis.targets
    lateness: dict[str, Any] | None = None  # fielding.lateness
    unread: dict[str, bool] | None = None  # fielding.unread
    holds: dict[str, Any] | None = None  # predictions.holds
    backfilled: int | None = None  # predictions.versions
    router_notice: str | None = None  # routing.serving
    turned_away: int = 0  # fielding.arrivals
    coded: int | None = None  # coding.queueing

    @property
    def free(self) -> int:
        return self.budget - self.spent - self.reserved


@dataclass
class Person:
    study: int
    person: int
    id: str
    rank: str
    origin: Origin
    attributes: dict[str, str]  # These are as at first contact, and are what models are sent.
    history: list[dict[str, str]] | None
    ineligible: list[int] | None  # They are not eligible for these units. It is None where an upload does not say.
    weight: float | None  # This is the survey weight that came with them.
    exclusion: str | None = None
    token: str | None = None
    last_post: str | None = None
    created_at: float = 0
    tick: int = 0
    later_attributes: dict[str, str] | None = None  # This has all of them, once any has been added or corrected.
    receipts: dict[str, Any] | None = None
    disposition: Disposition | None = None  # This is None until they arrive.
    qualified: bool = True  # This is false while they are being screened, and if they fail.
    offer: Offer | None = None  # This is None unless they were fielded at random.
    quotas: list[str] | None = None  # They hold or fill a place in these.
    price: int | None = None  # This is held, and then charged, for their complete. It is below 0 once refunded.
    planned: float | None = None  # The units that they were given should take this many seconds.
    seconds: float | None = None  # They took this long.
    left_at: int | None = None  # They broke off at this unit.
    arms: dict[str, list[str]] | None = None  # These are by experiment.
    moved_at: float | None = None  # They last went on in another browser at this time.
    barred: list[int] | None = None  # The platform has excluded these of `Layout.may_be_opened`.
    # They go back to this if our rules stop turning them down. It is `full` for someone who finished and was not paid.
    former: Disposition | None = None
    ending: str | None = None  # They reached the ending with this id on another platform.
    was_brought_back: bool = False  # They came back after our rules had stopped them in mid-interview.
    # Their present browser did not send these, and must not be shown them. Answers go by their questions' numbers.
    withheld_attributes: list[str] | None = None
    withheld_answers: list[int] | None = None
    file: FromFile | None = None  # This is set if a file of answers brought them.
    # This is set if a tick-all was blank in a file that lacked one of its gates.
    waiting: WaitingTickAlls | None = None

    def __post_init__(self) -> None:
        if self.ineligible:
            self.ineligible = runs.unpacked(self.ineligible)

    @property
    def latest_attributes(self) -> dict[str, str]:
        return self.later_attributes or self.attributes

    @property
    def has_drawn(self) -> bool:
        """Whether they have drawn their whole set of rotating units."""
        return bool(self.offer and self.offer["questions"])

    @property
    def has_ended(self) -> bool:
        """Whether they are excluded, complete or turned down."""
        return self.exclusion is not None or self.disposition in ENDED

    @property
    def has_hidden_details(self) -> bool:
        """Whether any attribute or answer is kept from their present browser."""
        return bool(self.withheld_attributes or self.withheld_answers or self.moved_at)

    @property
    def was_complete(self) -> bool:
        """Whether they are a complete, or were one until our rules turned them down. Either has been charged."""
        return "complete" in (self.disposition, self.former)

    def counts(self, study: Study) -> bool:
        unfinished = self.disposition not in (None, "complete")
        return membership.counted(study, self.exclusion is not None, self.qualified, unfinished)

    @property
    def reserved(self) -> int:
        return (self.price or 0) if self.disposition == "in_progress" else 0

    def eligible(self, unit: int) -> bool:
        return not self.ineligible or unit not in self.ineligible


@dataclass
class Assignment:
    """One draw. A `screened` draw fell on a unit that the person is not eligible for."""

    study: int
    person: int
    unit: int
    id: str
    state: Literal["invited", "screened", "open", "expired", "closed"]
    source: AnswerSource
    size: int
    price: int
    assigned_at: float
    expires_at: float
    closed_at: float | None = None
    late: bool = False
    refunded: bool = False
    stopped: list[int] | None = None
    probability: float | None = None
    position: int | None = None  # This is its place in the interview, from 1.
    shown: bool = False  # A reply has carried its questions.

    @property
    def is_follow_up(self) -> bool:
        """Whether a correction has made them eligible for it, and it has not been leased yet."""
        return self.state == "invited" and self.source == "field"

    @property
    def is_reopened(self) -> bool:
        """Whether it was closed, and is being asked again after a correction."""
        return self.state == "open" and self.closed_at is not None

    def questions(self, study: Study) -> list[int]:
        """List the questions of the unit that the person was given."""
        numbers = study.units[self.unit].questions[: self.size]
        return [number for number in numbers if number not in self.stopped] if self.stopped else numbers

    @property
    def asked(self) -> bool:
        return self.state in membership.ASKED


@dataclass
class Answer:
    study: int
    person: int
    question: int
    revision: int
    value: float | None
    skip: Skip | None
    source: AnswerSource
    at: float
    compound: Any = None  # This takes the place of `value` for an answer that is not one number.

    @classmethod
    def of(
        cls, study: int, person: int, question: int, revision: int, given: Given, source: AnswerSource, at: float
    ) -> Self:
        is_number = isinstance(given.value, float | int)
        value = given.value if is_number else None
        compound = None if is_number else given.value
        return cls(study, person, question, revision, value, given.skip, source, at, compound)

    @property
    def given(self) -> Given:
        return Given(self.value if self.compound is None else self.compound, self.skip)


@dataclass
class Prediction:
    study: int
    person: int
    question: int
    version: int
    state: Literal["pending", "done", "failed"]
    queue: str
    priority: int
    due: float = 0  # While a worker has the row, this is when its claim runs out.
    attempts: int = 0
    route: dict[str, Any] | None = None  # This names the earlier answers that were chosen for the prompt.
    request: str | None = None  # The row that sent a request keeps its hash, which serves as the cache.
    value: float | None = None
    distribution: list[float] | None = None
    outcome: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0


@dataclass
class SharedPrompt:
    study: int
    digest: str
    question: int
    text: dict[str, str]
    state: Literal["pending", "done", "failed"]
    queue: str
    due: float = 0
    attempts: int = 0
    distribution: list[float] | None = None
    outcome: str | None = None


@dataclass
class Record:
    """Everything stored about one person."""

    person: Person
    assignments: dict[int, Assignment] = field(default_factory=dict)
    answers: dict[int, Answer] = field(default_factory=dict)  # This has the latest for each question.
    predictions: dict[int, dict[int, Prediction]] = field(default_factory=dict)  # These are by question and version.
    earlier: dict[int, list[Given]] = field(default_factory=dict)  # `answers` have replaced these revisions.

    @property
    def open(self) -> list[Assignment]:
        """The assignments that they hold, in the order in which they are shown."""
        held = [assignment for assignment in self.assignments.values() if assignment.state == "open"]
        return sorted(held, key=lambda lease: lease.position or 0) if len(held) > 1 else held

    @property
    def unfinished(self) -> list[Assignment]:
        """The assignments that they were given and have not closed, whether or not the lease has run out."""
        return [assignment for assignment in self.assignments.values() if assignment.state in ("open", "expired")]

    @property
    def reserved(self) -> int:
        return self.person.reserved + sum(assignment.price for assignment in self.open)

    @property
    def last_position(self) -> int:
        return max((assignment.position or 0 for assignment in self.assignments.values()), default=0)

    @property
    def is_corrected(self) -> bool:
        return bool(self.earlier or self.person.later_attributes)

    def value(self, question: int) -> Any:
        """Return their answer as conditions and figures take it, which is None if it is off their route."""
        answer = self.answers.get(question)
        return answer.given.value if answer and answer.source != "off_route" else None

    def replaced_values(self, question: int) -> list[Any]:
        """List the other answers that they gave to a question before."""
        now = self.answers[question].given.value if question in self.answers else None
        return [given.value for given in self.earlier.get(question, ()) if given.value not in (None, now)]

    def awaits(self, question: int) -> bool:
        """Whether a question has not had its turn, or is due again."""
        answer = self.answers.get(question)
        return answer is None or answer.skip == "due"

    def put(self, answer: Answer) -> None:
        """Make an answer the latest revision of its question."""
        if replaced := self.answers.get(answer.question):
            self.earlier.setdefault(answer.question, []).append(replaced.given)
        self.answers[answer.question] = answer

    def answered_elsewhere(self, question: int) -> bool:
        """Whether an answer came from an earlier browser, a file or a field key, and so is hidden from this browser."""
        answer = self.answers.get(question)
        person = self.person
        if answer is None or answer.skip == "due":
            return False
        return answer.at < (person.moved_at or 0) or question in (person.withheld_answers or ())

    def prediction(self, question: int, version: int) -> Prediction | None:
        return self.predictions.get(question, {}).get(version)
