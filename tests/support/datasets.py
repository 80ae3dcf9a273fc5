"""Write a small dataset folder."""

import csv
import json

import numpy as np


def write_table(path, header, rows):
    path.parent.mkdir(exist_ok=True, parents=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def write_dataset(folder, questions, answers, attributes=None, **predictions):
    def write(name, values):
        rows = ([n + 1, *("" if np.isnan(v) else f"{v:g}" for v in row)] for n, row in enumerate(values))
        write_table(folder / name, ["respondent_id", *(question["id"] for question in questions)], rows)

    write("answers.csv", answers)
    (folder / "questions.json").write_text(json.dumps(questions))
    for name, values in predictions.items():
        write(f"predictions/{name}.csv", values)
    if attributes:
        rows = ([n + 1, *values] for n, values in enumerate(zip(*attributes.values(), strict=True)))
        write_table(folder / "respondents.csv", ["respondent_id", *attributes], rows)
    return folder
