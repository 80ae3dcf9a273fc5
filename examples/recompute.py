"""Work Fieldwise's estimates out again from two of its exports. The formula is in docs/borrowing.md.

fieldwise export STUDY estimates.csv --by region --weights raked
fieldwise export STUDY borrowed.csv --by region --weights raked
python recompute.py STUDY-estimates.csv STUDY-borrowed.csv
"""

import csv
import sys
from collections import defaultdict
from pathlib import Path

Row = dict[str, str]


def read(path: str) -> dict[tuple[str, str, str], list[Row]]:
    cells = defaultdict(list)
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            cells[row["question_id"], row["option"], row["group"]].append(row)
    return cells


def mean(rows: list[Row], value: str, weight: str) -> float:
    pairs = [(float(row[value]), float(row[weight])) for row in rows if row[value]]
    return sum(x * w for x, w in pairs) / sum(w for _, w in pairs)


def effective(rows: list[Row]) -> float:
    weights = [float(row["answer_weight"]) for row in rows]
    return sum(weights) ** 2 / sum(w * w for w in weights)


def estimate(rows: list[Row], beta: float, lam: float) -> float:
    value = mean(rows, "answer", "answer_weight")
    if beta:
        value += beta * (mean(rows, "borrowed", "weight") - mean(rows, "borrowed", "drawn_weight"))
    if lam:
        asked, pool = ([row for row in rows if row["asked"] == side] for side in "10")
        answered = [row for row in asked if row["answer"]]
        paired = effective([row for row in answered if row["prediction"]]) / effective(answered)
        pooled, theirs = (mean(side, "prediction", "prediction_weight") for side in (pool, asked))
        value += lam * paired * (pooled - theirs)
    return value


if __name__ == "__main__":
    estimates, borrowed = read(sys.argv[1]), read(sys.argv[2])
    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(["question_id", "option", "group", "estimate", "recomputed"])
    for cell, (row, *_) in estimates.items():
        if row["estimate"]:
            again = estimate(borrowed[cell], float(row["beta"]), float(row["lambda"])) + float(row["adjustment"])
            table.writerow([*cell, row["estimate"], again])
