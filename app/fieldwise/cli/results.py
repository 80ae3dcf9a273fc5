"""Commands for an analyst: estimates, tables, weights, trends and downloads."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from fieldwise.cli import output
from fieldwise.cli.arguments import AsJson, EncodingOption, FileArgument, StudyId, connect
from fieldwise.cli.fieldwork import FIT_DUE, Where
from fieldwise.cli.output import say
from fieldwise.client import Json
from fieldwise.values import DISAGREES, MODELLED, UNCHECKED, figure

app = typer.Typer()
command = partial(app.command, rich_help_panel="Read the results")

MODEL_ALONE = "model_alone"

# It is a list so that a second value can be refused.
By = Annotated[list[str] | None, typer.Option(help="An attribute, a group or a core question.")]
Borrow = Annotated[bool | None, typer.Option(help="From attributes and other answers.", show_default="borrow")]
Shares = Annotated[bool, typer.Option("--shares", help="The share choosing each option.")]
Top = Annotated[int | None, typer.Option(help="The share choosing one of this many highest values.")]
Weights = Annotated[
    Literal["auto", "raked", "given", "none"] | None,
    typer.Option(help="Raked to the population, or respondents' own. auto is the first of those that the study has."),
]
Trim = Annotated[float | None, typer.Option(help="The largest weight, as a multiple of the mean.")]
Questions = Annotated[list[str] | None, typer.Option(help="Only this one; repeat it.")]
Banner = Annotated[list[str] | None, typer.Option(help="A variable, or 'OUTER>INNER' to nest; repeat it.")]
Saved = Annotated[str | None, typer.Option(help="One of the study's saved banners.")]
DontKnow = Annotated[Literal["in", "out"] | None, typer.Option(help="Of the base of percentages.", show_default="out")]
Correction = Annotated[Literal["none", "bonferroni", "fdr"] | None, typer.Option(help="For many comparisons.")]
Box = Annotated[int | None, typer.Option(help="The size of the top and bottom boxes.", show_default="2")]
SmallBase = Annotated[int | None, typer.Option(help="An effective base below this is not tested.", show_default="30")]
Modelled = Annotated[bool | None, typer.Option("--modelled", help="Pull small columns towards the rest of the table.")]


def _query(context: typer.Context) -> Json:
    """Gather the options that are parameters of the route, under the same names."""
    not_query = ("study", "name", "out", "as_json")
    return {
        name: value for name, value in context.params.items() if name not in not_query and value not in (None, (), [])
    }


def _say_notes(reply: Json) -> None:
    for note in reply["notes"]:
        say(note, stderr=True)


def _figure(cell: Json, is_share: bool, sign: str = "") -> str:
    if cell.get("reason") == MODEL_ALONE:
        return figure(cell["estimate"], is_share) + UNCHECKED
    if (reason := cell.get("reason")) and reason != "no_answers":
        return str(reason.replace("_", " "))
    return figure(cell["estimate"], is_share, None if is_share else cell["std_error"], sign)


def _cell(cell: Json, is_share: bool) -> str:
    """Write a table's cell with its letters. A modelled figure is marked, and has its ordinary one in brackets."""
    if not cell.get("modelled"):
        return " ".join([_figure(cell, is_share), *cell["above"]])
    ordinary = " ".join([_figure(cell | {"estimate": cell["direct"]}, is_share), *cell["above"]])
    return f"{_marked(_figure(cell, is_share), cell)} ({ordinary})"


def _marked(text: str, cell: Json) -> str:
    return f"{MODELLED}{text}{DISAGREES if cell['disagrees'] else ''}"


@command()
def estimates(
    study: StudyId,
    estimator: str = "stable",
    confidence: float = 0.95,
    question: Annotated[list[str] | None, typer.Option(help="Only this one; repeat it.")] = None,
    by: By = None,
    where: Where = None,
    shares: Shares = False,
    top: Top = None,
    weights: Weights = None,
    trim: Trim = None,
    dont_know: DontKnow = None,
    anytime: Annotated[bool, typer.Option("--anytime", help="Intervals that hold however often you look.")] = False,
    borrow: Borrow = None,
    modelled: Modelled = None,
    as_json: AsJson = False,
) -> None:
    """Show a study's estimates."""
    selection: Json = {"question": question, "by": by, "where": where, "shares": shares, "top": top, "borrow": borrow}
    selection |= {"weights": weights, "trim": trim, "dont_know": dont_know, "modelled": modelled}
    reply = (
        connect()
        .study(study)
        .get("/estimates", estimator=estimator, confidence=confidence, anytime=anytime, **selection)
    )
    estimate_rows = reply["estimates"]
    _say_notes(reply)
    if reply["borrowing"] and not reply["borrowing"]["current"]:
        say(f"Borrowing is behind the field{FIT_DUE}.", stderr=True)
    if as_json:
        return output.print_json({"estimates": estimate_rows})
    columns = ["question", "n", "human", "estimate", f"{100 * confidence:g}% interval"]
    rows = []
    for row in estimate_rows:
        name = ", ".join(filter(None, (row["question_id"], row["label"], row["group"])))
        interval = output.interval(row["ci_low"], row["ci_high"]) or row["reason"]
        if row.get("modelled"):
            marked = _marked(output.shown(row["estimate"]), row)
            rows.append(
                [name, row["n"], row["human_mean"], marked, interval, row["direct"], round(row["modelled_base"])]
            )
        else:
            is_alone = row["reason"] == MODEL_ALONE
            estimate = output.shown(row["estimate"]) + UNCHECKED if is_alone else row["estimate"]
            rows.append([name, row["n"], row["human_mean"], estimate, interval])
    if any(row.get("modelled") for row in estimate_rows):
        columns += ["ordinary", "modelled base"]
        say(
            f"{MODELLED} marks a modelled figure, and {DISAGREES} one that disagrees with the ordinary figure.",
            stderr=True,
        )
    return output.table(columns, rows)


@command()
def tables(
    context: typer.Context,
    study: StudyId,
    banner: Banner = None,
    saved: Saved = None,
    question: Questions = None,
    where: Where = None,
    weights: Weights = None,
    trim: Trim = None,
    dont_know: DontKnow = None,
    box: Box = None,
    correction: Correction = None,
    small_base: SmallBase = None,
    confidence: float | None = None,
    estimator: str | None = None,
    borrow: Borrow = None,
    modelled: Modelled = None,
    as_json: AsJson = False,
) -> None:
    """Show every question by a banner, with significance letters. Without a banner, it is the topline."""
    book = connect().study(study).get("/tables", **_query(context))
    if as_json:
        return output.print_json(book)
    columns = ["", *(f"{column['label']} ({column['letter']})" for column in book["columns"])]
    for table in book["tables"] + book["summaries"]:
        rows = []
        for row in table["rows"]:
            rows.append([row["label"], *(_cell(cell, row["is_share"]) for cell in row["cells"])])
            if row["bases"]:
                rows.append(["  Base", *(f"{base['n']}{'*' if base['small'] else ''}" for base in row["bases"])])
        title = f"{table.get('question_id') or table['grid']}. {table['text']}"
        if "bases" in table:
            title += f"\nBase: {table['base']}"
            rows.append(["Unweighted base", *(base["n"] for base in table["bases"])])
            rows.append(
                [
                    "Effective base",
                    *(f"{base['effective']:.0f}{'*' if base['small'] else ''}" for base in table["bases"]),
                ]
            )
            if table["n_checked"]:
                rows.append(["Checked by people", *table["n_checked"]])
            if any(base.get("modelled") for base in table["bases"]):
                worth = (base["modelled"] and f"{MODELLED}{base['modelled']:.0f}" for base in table["bases"])
                rows.append(["Modelled base", *worth])
        output.table(columns, rows, title)
        say("")
    return say("\n".join(book["notes"]))


@command("modelled-check")
def check_modelled(
    context: typer.Context,
    study: StudyId,
    banner: Banner = None,
    saved: Saved = None,
    question: Questions = None,
    where: Where = None,
    weights: Weights = None,
    trim: Trim = None,
    dont_know: DontKnow = None,
    box: Box = None,
    estimator: str | None = None,
    borrow: Borrow = None,
    as_json: AsJson = False,
) -> None:
    """Hold people out, and say how much closer a table's modelled figures come than its ordinary ones."""
    reply = connect().study(study).get("/modelled-check", **_query(context))
    if as_json:
        return output.print_json(reply)
    _say_notes(reply)
    return say(reply["summary"])


@command()
def trend(
    context: typer.Context,
    study: StudyId,
    question: Questions = None,
    where: Where = None,
    shares: Shares = False,
    top: Top = None,
    weights: Weights = None,
    trim: Trim = None,
    dont_know: DontKnow = None,
    reworded: Annotated[
        bool, typer.Option("--reworded", help="Compare questions whose wording or base changed.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show this wave and those before it. A star marks a significant change; a small base is not tested."""
    reply = connect().study(study).get("/trend", **_query(context))
    if as_json:
        return output.print_json(reply)
    _say_notes(reply)

    def cell(point: Json, is_share: bool) -> str:
        change = point["change"]
        flag = f" ({point['changed']} changed)" if point["changed"] else ""
        moved = f" ({_figure(change, is_share, '+')}{'*' if change['significant'] else ''})" if change else ""
        small = ", small base" if point["small"] else ""
        base = f" n={point['n']}{small}" if point["n"] else ""
        return _figure(point, is_share) + moved + flag + base

    rows = (
        [
            ", ".join(filter(None, (row["question_id"], row["label"]))),
            *(cell(p, row["is_share"]) for p in row["points"]),
        ]
        for row in reply["series"]
    )
    return output.table(["question", *reply["waves"]], rows)


@command()
def ordered(
    study: StudyId,
    questions: Annotated[list[str], typer.Argument(metavar="QUESTION...")],
    no: Annotated[bool, typer.Option("--no", help="Say that they have no order.")] = False,
) -> None:
    """Say that these questions' options have an order, so that tables give them a mean and boxes."""
    connect().study(study).post("/ordered", ordered=dict.fromkeys(questions, not no))
    say("Changed.")


@command()
def population(study: StudyId, file: FileArgument, encoding: EncodingOption = None) -> None:
    """Set the margins to rake to, from a table with the columns variable, value and share."""
    reply = connect().study(study).upload("/population", file, encoding=encoding)
    for name, shares in reply["population"].items():
        say(f"{name}: " + ", ".join(f"{value} {share / sum(shares.values()):.1%}" for value, share in shares.items()))
    if reply["ignored_columns"]:
        say(f"Columns not read: {', '.join(reply['ignored_columns'])}")


@command()
def weighting(study: StudyId, weights: Weights = "raked", trim: Trim = None, as_json: AsJson = False) -> None:
    """Show the weights' targets against what they achieve, their design effect and their range."""
    report = connect().study(study).get("/weighting", weights=weights, trim=trim)
    if as_json:
        return output.print_json(report)
    _say_notes(report)
    shares = ("unweighted", "target", "achieved")
    rows = (
        [f"{row['variable']}: {row['label']}", row["n"], *(f"{row[name]:.1%}" for name in shares)]
        for row in report["margins"]
    )
    output.table(("", "n", *shares), rows)
    summary = "Weights run from {smallest_weight:.2f} to {largest_weight:.2f}. The design effect is {design_effect:.2f}"
    return say(f"{summary}, for an effective base of {{effective_base:,.0f}} from {{respondents:,}}.".format(**report))


@command()
def export(
    context: typer.Context,
    study: StudyId,
    name: Annotated[str, typer.Argument(help="Such as tables.xlsx, methods.md or answers-wide.sav.")],
    out: Annotated[Path | None, typer.Option(help="By default, STUDY-NAME in this folder.")] = None,
    weights: Weights = None,
    trim: Trim = None,
    where: Where = None,
    question: Questions = None,
    banner: Banner = None,
    saved: Saved = None,
    dont_know: DontKnow = None,
    box: Box = None,
    correction: Correction = None,
    small_base: SmallBase = None,
    by: By = None,
    shares: Shares = False,
    top: Top = None,
    confidence: float | None = None,
    estimator: str | None = None,
    borrow: Borrow = None,
    modelled: Modelled = None,
) -> None:
    """Download tables.xlsx, topline.xlsx, methods.md, reproduce.md or dataset.zip; or a table as .csv, .xlsx or .sav.

    The tables are answers-wide, answers-marked, answers-long, texts, codes, codeframes, predictions, assignments,
    respondents, estimates, borrowed and codebook.
    """
    out = out or Path(f"{study}-{name}")
    connect().study(study).export(name, out, **_query(context))
    say(f"Wrote {out}")


@command()
def deliver(
    context: typer.Context,
    study: StudyId,
    out: Annotated[Path | None, typer.Option(help="A folder; by default, the study's id.")] = None,
    banner: Banner = None,
    saved: Saved = None,
    weights: Weights = "auto",
    trim: Trim = None,
    dont_know: DontKnow = None,
    box: Box = None,
    correction: Correction = None,
    small_base: SmallBase = None,
    confidence: float | None = None,
    estimator: Annotated[str | None, typer.Option(help="human gives tables that the data reproduce exactly.")] = None,
    modelled: Modelled = None,
) -> None:
    """Write the table book, the topline, the methods statement, the data, and how to get the one from the other.

    They all have the same weights, which are the study's own unless you choose others.
    """
    handle = connect().study(study)
    out = out or Path(study)
    data = {"weights": weights, "trim": trim}
    report = handle.get("/weighting", **data)
    say(f"Weighted by {', then '.join(report['steps'])}." if report["steps"] else "Not weighted to a population.")
    _say_notes(report)
    out.mkdir(parents=True, exist_ok=True)
    reports = dict.fromkeys(("tables.xlsx", "topline.xlsx", "methods.md", "reproduce.md"), _query(context))
    for name, query in (reports | {"answers-wide.sav": data, "answers-wide.csv": data, "codebook.csv": {}}).items():
        handle.export(name, out / name, **query)
        say(f"Wrote {out / name}")
