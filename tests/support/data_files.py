"""Made-up data files, as SPSS, Stata and spreadsheets save them."""

import numpy as np
import pandas
import pyreadstat

AGREE = dict(enumerate(("Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"), 1))


def saved(path, columns, labels=None, texts=None, **more):
    """Write columns in the format that the path's suffix names. Only SPSS and Stata keep labels."""
    table = pandas.DataFrame(columns)
    if path.suffix in (".sav", ".zsav", ".dta"):
        write = pyreadstat.write_dta if path.suffix == ".dta" else pyreadstat.write_sav
        more |= {"compress": True} if path.suffix == ".zsav" else {}
        write(table, path, variable_value_labels=labels or {}, column_labels=texts, **more)
    else:
        (table.to_csv if path.suffix == ".csv" else table.to_excel)(path, index=False)
    return path


def opinions(path, people=400, questions=8, seed=0, **columns):
    """A weighted wave of scales that share one factor, with a region."""
    rng = np.random.default_rng(seed)
    factor = rng.normal(size=people)
    scales = {
        f"view{n}": np.clip(np.round(3 + factor + rng.normal(0, 0.7, people)), 1, 5) for n in range(1, questions + 1)
    }
    about = {"id": np.arange(people) + 1, "region": rng.integers(1, 3, people), "weight": rng.uniform(0.4, 1.6, people)}
    labels = dict.fromkeys(scales, AGREE) | {"region": {1: "East", 2: "West"}}
    return saved(path, about | scales | columns, labels)


def shares(study, question, **params):
    """A question's percentages, by their options' labels."""
    rows = study.estimates(question=question, shares=True, **params)
    return {row["label"]: row["estimate"] for row in rows}


def notes(loaded):
    return "\n".join(f"{note['id']}: {note['note']}" for note in loaded["notes"])


def roles(loaded):
    return {column["name"]: column["role"] for column in loaded["columns"]}
