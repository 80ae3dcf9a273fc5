"""Work out the human-only topline from a wide export, with the survey library svy and nothing from Fieldwise.

    python topline.py answers-wide.csv codebook.csv

The figures equal those of `fieldwise tables --estimator human` with the same weights. The standard errors take the
weights as given, so they do not credit raking.
"""

import sys

import polars as pl
import svy

data, codebook = (pl.read_csv(name, infer_schema=False) for name in sys.argv[1:3])
print("question,option,estimate,std_error")
for (question,), rows in codebook.group_by("id", maintain_order=True):
    is_number = rows["min"][0] is not None
    options = rows.filter(pl.col("value").is_not_null() & (pl.col("missing") == "no"))
    if question not in data.columns or not (is_number or len(options)):
        print(f"{question} is left out: only single choices and numbers are worked out here.", file=sys.stderr)
        continue
    # A question has a weight of its own if it rotates alone or an import has changed it, and otherwise its module's.
    module = rows["module"][0]
    names = f"weight.{question}", f"weight.{module}.{question}", f"weight.{module}"
    weight = next(name for name in names if name in data.columns)
    answers = data.select(y=pl.col(question).cast(float), weight=pl.col(weight).cast(float)).drop_nulls()
    answers = answers if is_number else answers.filter(pl.col("y").is_in(options["value"].cast(float).to_list()))
    if answers.is_empty():
        print(f"{question} is left out: it has no answers with weights.", file=sys.stderr)
        continue
    figures = {"Mean": pl.col("y")} if is_number else {}
    figures |= {label: pl.col("y") == float(value) for value, label in options.select("value", "label").rows()}
    for label, figure in figures.items():
        sample = svy.Sample(answers.with_columns(y=figure.cast(float)), svy.Design(wgt="weight"))
        (found,) = sample.estimation.mean("y").estimates
        print(
            pl.DataFrame([[question, label, found.est, found.se]], orient="row").write_csv(include_header=False), end=""
        )
