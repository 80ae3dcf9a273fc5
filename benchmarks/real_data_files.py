"""Load real SPSS and Stata files, and check their toplines: python -m benchmarks.real_data_files FOLDER

The direct calculation reads each file with pandas' tables and none of our readers. From the load's reply it takes only
which column is the weight, which columns make a multi-select, and which values are missing beside the file's own.
"""

import sys
from pathlib import Path

import numpy as np
import pandas
import pyreadstat

from benchmarks.support import deployed, timed


def is_among(column, cells):
    numbers = pandas.to_numeric(pandas.Series(list(cells), dtype=object), errors="coerce").dropna()
    return column.isin(numbers) | column.isin(list(cells))


def expected(question, answers, labels, weight):
    """Give the base, and the weighted figure of each row of a question's table, by the row's label."""
    if question["kind"] == "multi":
        if answers.get(question["options"][0].get("code")) is None:
            return None
        columns = pandas.DataFrame({option["label"]: answers[option["code"]] for option in question["options"]})
        base = columns.notna().any(axis=1)
        has_zeros = (columns == 0).any(axis=None)
        ticks = columns.notna() if not has_zeros and columns.nunique().max() == 1 else columns == 1
        return base, {name: np.average(ticks[name][base], weights=weight[base]) for name in ticks}
    column = answers[question["id"]]
    base = column.notna()
    if question["kind"] == "number":
        return base, {"Mean": np.average(column[base].astype(float), weights=weight[base])}
    named = column[base].map(lambda value: " ".join(str(labels[question["id"]].get(value) or plain(value)).split()))
    return base, (weight[base].groupby(named).sum() / weight[base].sum()).to_dict()


def plain(value):
    return value if isinstance(value, str) else f"{value:.7g}" if value % 1 else int(value)


def check(client, path):
    loaded = {}
    seconds = timed(lambda: loaded.update(client.load(path, "file")))
    study = client.study("file")
    table, about = (pyreadstat.read_sav if path.suffix == ".sav" else pyreadstat.read_dta)(path)
    table = table.replace("", None)
    answers = {
        each["name"]: table[each["name"]].mask(is_among(table[each["name"]], each["missing"]))
        for each in loaded["columns"]
    }
    named = [each["name"] for each in loaded["columns"] if each["role"] == "weight"]
    weight = table[named[0]].fillna(0) if named else pandas.Series(1.0, table.index)
    labels = {name: about.variable_value_labels.get(name, {}) for name in table}
    questions = {question["id"]: question for question in study.get()["questions"]}
    figures = wrong = unchecked = withheld = 0
    for shown in study.get("/tables", weights="auto")["tables"]:
        direct = expected(questions[shown["question_id"]], answers, labels, weight)
        if direct is None:
            unchecked += 1
            continue
        base, wanted = direct
        ours = {}
        for row in (row for row in shown["rows"] if row["kind"] in ("option", "mean") and row["label"] in wanted):
            value = row["cells"][0]["estimate"]
            ours[row["label"]] = None if value is None else ours.get(row["label"], 0) + value
        is_same_base = shown["bases"][0]["n"] == (base & (weight > 0)).sum()
        for label, value in wanted.items():
            figures += 1
            if label in ours and ours[label] is None:
                withheld += 1
            elif not (is_same_base and np.isclose(ours.get(label, np.nan), value, rtol=1e-6, atol=1e-9)):
                wrong += 1
                print(f"  {shown['question_id']}, {label}: {ours.get(label)} against {value}")
    study.delete("")
    print(
        f"{path.name}: {loaded['rows']:,} rows, {len(table.columns)} columns, {loaded['questions']} questions, "
        f"{'weighted' if named else 'unweighted'}, {seconds:.1f} s; {figures:,} figures, {wrong} differ, "
        f"{withheld} withheld; {unchecked} questions unchecked",
        flush=True,
    )


with deployed("sqlite") as service:
    for file in sorted(path for path in Path(sys.argv[1]).rglob("*") if path.suffix in (".sav", ".dta")):
        check(service.api.client, file)
