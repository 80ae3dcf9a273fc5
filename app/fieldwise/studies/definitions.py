"""A study's definition, as it is created."""

import re
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fieldwise.errors import FieldError, quoted
from fieldwise.questionnaire.answers import AnswerFormat
from fieldwise.questionnaire.conditions import ConditionText
from fieldwise.questionnaire.experiments import MAX_EXPERIMENTS, Experiment
from fieldwise.questionnaire.kinds import AnyQuestion
from fieldwise.questionnaire.kinds.single import SingleQuestion
from fieldwise.questionnaire.kinds.text import TextQuestion
from fieldwise.questionnaire.question import Limits, Question, Report
from fieldwise.stats.policies import AT_RANDOM, LivePolicy
from fieldwise.studies.words import Language, Words
from fieldwise.values import Cost, Count, Money, Name, Number, Schema, Seconds, Text, Url, require_unique

STUDY_ID = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"
MAX_QUESTIONS = 2000
MAX_QUOTAS = 500
MAX_ATTRIBUTES = 100
MAX_SCREENERS = 100
MAX_REMARKS = 10_000
SUPPLIED = "supplied"
ROUTER = "router:"

NESTED = ">"  # In a banner, this stands between a variable and one within it.

Outcome = Literal["complete", "screened_out", "over_quota", "broke_off"]
State = Literal["draft", "open", "paused", "closed"]
WebOrigin = Annotated[str, Field(max_length=300, pattern=r"^https?://[a-z0-9.\[\]:-]+$")]
Questions = Annotated[list[AnyQuestion], Field(min_length=1, max_length=MAX_QUESTIONS)]
Group = Annotated[dict[Name, ConditionText], Field(min_length=1, max_length=200)]
Margin = Annotated[dict[Name, Annotated[Number, Field(gt=0)]], Field(min_length=1, max_length=200)]


class Module(Limits):
    id: Name
    cost: Cost | None = None
    core: bool = Field(False, description="Everyone eligible is asked it, in its authored place.")
    ask_if: ConditionText | None = None
    seconds: Seconds | None = None
    shuffle_with: Name | None = Field(None, description="Modules with the same name swap places.")
    loop: Name | None = Field(None, description="Modules with the same name are the turns of a loop.")


class Skipped(Schema):
    id: Text
    reason: Text


class Note(Schema):
    id: Text
    note: Text


class Quota(Schema):
    id: Name
    when: ConditionText
    max: Count


class Banner(Schema):
    banner: list[Text] = Field(default_factory=list, max_length=50)
    where: list[Text] = Field(default_factory=list, max_length=100)


class LlmBudget(Schema):
    calls: Count = 100_000
    money: Money = Field(100, description="In the currency of the operator's prices.")


class AskedAttribute(Schema):
    name: Name
    text: Text
    options: list[Name] = Field(default_factory=list, max_length=300, description="Without any, a box to type in.")
    excludes: dict[Name, list[Name]] = Field(default_factory=dict, description="Units that each option rules out.")


class Link(Schema):
    """The study's public link. It shows the hosted pages or, given `survey_url`, assigns and redirects there."""

    survey_url: Url | None = None
    id_parameter: Name | None = Field(None, description="If not one of respondent_id, PROLIFIC_PID and workerId.")
    consent: Text = "Your answers will be used for research. Taking part is voluntary, and you can stop at any time."
    attributes: list[AskedAttribute] = Field(default_factory=list, max_length=100)
    complete_url: Url | None = None
    screen_out_url: Url | None = None
    quota_full_url: Url | None = None
    declined_url: Url | None = None
    language: Language = "en"
    back: bool = Field(True, description="Whether respondents can go back and change their answers.")
    words: Words = Field(default_factory=dict, description="In place of the pages' built-in ones.")

    @property
    def asks_first(self) -> bool:
        """A redirect needs no page of ours, unless the admin has given that page something to ask."""
        return not self.survey_url or bool(self.attributes) or self.consent != Link().consent


class Target(Schema):
    """Allocate to estimate a model's coefficients, rather than each question's mean."""

    kind: Literal["linear", "logistic", "conjoint"]
    attributes: list[Name] = Field(default_factory=list, max_length=20)
    criterion: Literal["A", "D"] = "A"


class Panel(Schema):
    candidates: list[Name] = Field(min_length=1, max_length=MAX_QUESTIONS)
    targets: list[Name] = Field(min_length=1, max_length=MAX_QUESTIONS)
    share: Annotated[Number, Field(gt=0, le=1)] = 0.1
    model: str = Field("latent-class", pattern=r"^(latent-class|graph|llm:[\w.-]{1,64})$")
    helper: Literal["latent-class", "graph"] | None = Field(
        None, description="For k-means and imputing, if not the model."
    )
    selection: Literal["gain", "k-means", "random"] = "gain"
    impute: bool = False

    @property
    def language_model(self) -> str | None:
        """The name of the panel's LLM in the operator's settings, if it has one."""
        return self.model.removeprefix("llm:") if self.model.startswith("llm:") else None


class Adjustable(Limits):
    """What can change in mid-field, besides the budget, weights and costs."""

    title: Text = ""
    per_respondent: Annotated[Count, Field(ge=1, le=MAX_QUESTIONS)] = 1
    interview_seconds: Seconds | None = Field(None, description="In place of per_respondent; the core is included.")
    order: Literal["authored", "shuffled"] = "authored"
    completes: Count | None = None
    cost_per_complete: Money = 0
    screen_out_if: list[ConditionText] = Field(default_factory=list, max_length=MAX_SCREENERS)
    quotas: list[Quota] = Field(default_factory=list, max_length=MAX_QUOTAS)
    groups: dict[Name, Group] = Field(default_factory=dict, max_length=100)
    report: Report = "mean"
    lease_seconds: Annotated[Number, Field(gt=0, le=90 * 86400)] = 1800
    policy: LivePolicy = "ucb"
    answer_format: AnswerFormat = "auto"
    model: Name | None = Field(None, description="A name from the operator's settings, router:NAME, or supplied.")
    instructions: Text = ""
    history_size: Annotated[Count, Field(le=100)] | None = Field(None, description="Send only the k most relevant.")
    model_sees: list[Name] = Field(default_factory=list, max_length=100, description="Opening questions, as history.")
    pool_size: Annotated[Count, Field(le=1_000_000)] = 1000
    adaptive_pool: bool = True
    llm_budget: LlmBudget = LlmBudget()
    target_margin: Annotated[Number, Field(ge=0.0001, lt=1)] | None = Field(
        None, description="As a share of the range."
    )
    target: Target | None = None
    population: dict[Name, Margin] = Field(default_factory=dict, description="Margins to rake to, by attribute.")
    banners: dict[Name, Banner] = Field(default_factory=dict, max_length=100, description="Saved columns and filters.")
    min_base: Annotated[Count, Field(ge=1, le=10_000)] = Field(5, description="The fewest people that analysts see.")
    cors_origins: list[WebOrigin] = Field(default_factory=list, max_length=50)
    link: Link | None = None
    endings: dict[Name, Outcome] = Field(default_factory=dict, max_length=100, description="A platform's, by id.")
    public_starts_per_minute: Annotated[Count, Field(ge=1, le=100_000)] = 600
    public_starts_per_address_per_hour: Annotated[Count, Field(ge=1, le=100_000)] = 600


class Definition(Adjustable):
    id: str = Field(pattern=STUDY_ID)
    budget: Money | None = Field(None, description="Needed unless there is `completes`.")
    unit: Literal["question", "module"] = "question"
    attributes: list[Name] = Field(default_factory=list, max_length=MAX_ATTRIBUTES)
    qualtrics_only: list[Name] = Field(
        default_factory=list,
        max_length=MAX_ATTRIBUTES + MAX_QUESTIONS,
        description="What the hosted pages cannot know or show.",
    )
    questions: Questions
    modules: list[Module] = Field(default_factory=list, max_length=MAX_QUESTIONS)
    experiments: list[Experiment] = Field(default_factory=list, max_length=MAX_EXPERIMENTS)
    panel: Panel | None = None
    follows: str | None = Field(None, pattern=STUDY_ID, description="The wave before.")
    difficulties: dict[Name, Annotated[Number, Field(gt=0, le=1)]] = Field(
        default_factory=dict, max_length=MAX_QUESTIONS, description="By question, to start the draw from."
    )
    skipped: list[Skipped] = Field(default_factory=list, max_length=MAX_REMARKS, description="By the file's reader.")
    notes: list[Note] = Field(default_factory=list, max_length=MAX_REMARKS)

    @cached_property
    def _core(self) -> set[str]:
        """A module with nothing to answer is no use to draw."""
        screens = {question.module for question in self.questions if question.module and question.is_screen}
        screens -= {question.module for question in self.questions if not (question.is_screen or question.expected)}
        return {module.id for module in self.modules if module.core} | screens

    @cached_property
    def _whole(self) -> set[str | None]:
        """The modules whose questions make no sense apart: one has a screen, or reads another."""
        module_of = {question.id: question.module for question in self.questions}
        return {*self._core} | {
            question.module
            for question in self.questions
            if question.is_screen
            or any(name != question.id and module_of.get(name) == question.module for name in question.reads)
        }

    @cached_property
    def _leaders(self) -> dict[str, Question]:
        """The question with which another is asked: the one that it specifies, or the one after a screen."""
        leaders = {
            option.specify: question for question in self.questions for option in question.options if option.specify
        }
        asked = [
            question
            for question in self.questions
            if not (question.is_screen or question.expected or question.id in leaders)
        ]
        leader = asked[-1]
        for question in reversed(self.questions):
            if question.is_screen and question.module is None:
                leaders[question.id] = leader
            elif not (question.is_screen or question.expected or question.id in leaders):
                leader = question
        return leaders

    def conditions(self) -> dict[str, str]:
        """List all the conditions in the study, by the path of the field that holds each."""
        texts = {f"screen_out_if.{place}": text for place, text in enumerate(self.screen_out_if)}
        texts |= {f"quotas.{place}.when": quota.when for place, quota in enumerate(self.quotas)}
        for name, values in self.groups.items():
            texts |= {f"groups.{name}.{value}": text for value, text in values.items()}
        for place, module in enumerate(self.modules):
            if module.ask_if:
                texts[f"modules.{place}.ask_if"] = module.ask_if
        for number, question in enumerate(self.questions):
            texts |= {f"questions.{number}.{path}": text for path, text in question.conditions.items()}
        return texts

    def is_core(self, question: Question) -> bool:
        return self.leader_of(question).module in self._core

    def leader_of(self, question: Question) -> Question:
        return self._leaders.get(question.id, question)

    @property
    def interview_settings(self) -> list[str]:
        """The settings in use that can be followed only if a person's whole set is drawn at once."""
        names = ("interview_seconds", "screen_out_if", "quotas", "cost_per_complete", "experiments")
        used = {name: getattr(self, name) for name in names}
        used |= {"completes": self.completes is not None, "order": self.order != "authored"}
        used |= {"modules": self._core or any(module.ask_if or module.shuffle_with for module in self.modules)}
        used |= {"questions": any(question.ask_if for question in self.questions)}
        return [name for name, value in used.items() if value]

    def in_module_unit(self, question: Question) -> bool:
        module = self.leader_of(question).module
        return module is not None and (self.unit == "module" or module in self._whole)

    def unit_of(self, question: Question) -> str:
        leader = self.leader_of(question)
        return str(leader.module) if self.in_module_unit(question) else leader.id

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._add_specifiers()
        require_unique("questions", "the id", (question.id for question in self.questions))
        require_unique("modules", "the id", (module.id for module in self.modules))
        require_unique("attributes", "the name", self.attributes)
        asked = [question for question in self.questions if not question.expected]
        if not any(question.measures for question in asked):
            raise FieldError("questions", "add one that is estimated, and is not an attention check")
        choices = [question for question in asked if isinstance(question, SingleQuestion)]
        modules = {question.module for question in asked if question.module}
        _require_known("modules", [module.id for module in self.modules], modules)
        leaders = [question for question in asked if self.leader_of(question) is question]
        in_modules = {question.module for question in leaders if self.in_module_unit(question)}
        require_unique("questions", "the unit", [*in_modules, *(q.id for q in leaders if not self.in_module_unit(q))])
        self._check_experiments(modules)
        self._check_money()
        self._check_interview()
        for limits in list[Limits]((self, *self.questions, *self.modules)):
            if limits.max_answers is not None and (limits.min_answers or 0) > limits.max_answers:
                raise FieldError("min_answers", "lower it to max_answers or less")
        if self.link:
            _require_known("link.attributes", [field.name for field in self.link.attributes], set(self.attributes))
            ruled_out = [unit for field in self.link.attributes for units in field.excludes.values() for unit in units]
            _require_known("link.attributes.excludes", ruled_out, {self.unit_of(question) for question in asked})
            for attribute in self.link.attributes:
                _require_known("link.attributes.excludes", list(attribute.excludes), set(attribute.options))
        if self.target:
            if self.policy not in ("ucb", "ucb-argmax"):
                raise FieldError("target", "only the policy ucb can follow a target; remove one or the other")
            _require_known("target.attributes", self.target.attributes, set(self.attributes))
            if self.target.kind == "conjoint" and not any(question.conjoint for question in choices):
                raise FieldError("target", "the study has no conjoint tasks; give some options features")
        _require_known("population", list(self.population), {*self.attributes, *self.groups, *(q.id for q in asked)})
        if self.panel:
            self._check_panel(self.panel, {question.id for question in choices})
        return self

    def _add_specifiers(self) -> None:
        """Add the text question beside each option, where its author has not written it out."""
        known = {question.id: question for question in self.questions}
        questions = []
        for question in self.questions:
            questions.append(question)
            for option in (option for option in question.options if option.specify):
                if option.specify not in known:
                    text = f"{question.text} {option.shown}".strip()[:10_000]
                    questions.append(
                        TextQuestion(id=option.specify, text=text, module=question.module, cost=0, short=True)
                    )
                elif not isinstance(known[option.specify], TextQuestion) or known[option.specify] in questions:
                    raise FieldError("questions", f"specify names {quoted(option.specify)}, which is not a later text")
        self.questions = questions

    def _check_experiments(self, modules: set[str]) -> None:
        names = [name for experiment in self.experiments for name in experiment.names]
        require_unique("experiments", "the variable", names)
        for name in set(names) & {*self.attributes, *self.groups, *(question.id for question in self.questions)}:
            raise FieldError("experiments", f"{quoted(name)} is also an attribute, a group or a question; rename one")
        for arm in (arm for experiment in self.experiments for arm in experiment.arms):
            _require_known("experiments", arm.order, modules, "module ")
            require_unique("experiments", "in an arm's order, the module", arm.order)

    def _check_money(self) -> None:
        if self.completes is None and self.budget is None:
            raise FieldError("budget", "give a budget, or a number of completes")
        for place, question in enumerate(self.questions):
            if self.completes is not None and "cost" not in question.model_fields_set:
                self.questions[place] = question.model_copy(update={"cost": 0})
            elif self.completes is None and not (question.cost or self.cost_per_complete or self._is_free(question)):
                raise FieldError(f"questions.{place}.cost", "it must be greater than 0, unless completes are paid for")

    def _is_free(self, question: Question) -> bool:
        return question.is_screen or question.id in self._leaders

    def _check_interview(self) -> None:
        require_unique("quotas", "the id", (quota.id for quota in self.quotas))
        if self.interview_seconds and self.per_respondent != 1:
            raise FieldError("interview_seconds", "it stands in place of per_respondent; remove one of them")
        if (self.panel or self.policy not in AT_RANDOM) and (settings := self.interview_settings):
            cause = "a panel" if self.panel else f"the policy {self.policy}"
            raise FieldError(settings[0], f"{cause} draws one unit at a time, and cannot field an interview")
        in_core = (question for question in self.questions if question.module in self._core)
        for core_part in list[Module | Question]((*(module for module in self.modules if module.core), *in_core)):
            if core_part.min_answers is not None or core_part.max_answers is not None:
                raise FieldError(
                    "modules", f"{quoted(core_part.id)} is core, so it has no min_answers or max_answers; use a quota"
                )

    def _check_panel(self, panel: Panel, choices: set[str]) -> None:
        _require_known("panel", panel.candidates + panel.targets, choices, "single-choice question ")
        require_unique("panel", "among the candidates and targets, the question", panel.candidates + panel.targets)
        if self.unit != "question" or self.model or self.target:
            raise FieldError(
                "panel", "a panel asks single questions and has its own model; remove unit, model and target"
            )


def id_from(words: str) -> str:
    """Make a study's id from a title or a file's name."""
    return re.sub(r"[^a-z0-9]+", "-", words.lower()).strip("-")[:50] or "study"


def _require_known(field: str, names: list[str], known: set[str], what: str = "") -> None:
    for name in names:
        if name not in known:
            raise FieldError(field, f"the study has no {what}{quoted(name)}; declare it or remove it here")
