"""10,000 people and 100 questions, against the library svy: python -m benchmarks.engine sqlite"""

import numpy as np
import polars as pl
import svy

from benchmarks.large import PEOPLE, fill
from benchmarks.support import DATABASES, deployed, timed, upload
from tests.support import borrowing

QUESTIONS, NAMES = [f"q{n}" for n in range(100)], [f"a{n}" for n in range(5)]
MARGINS = [f"{name}:v{value}={value + 3}" for name in NAMES[:3] for value in range(6)]

rng = np.random.default_rng(0)
levels, weights = rng.integers(6, size=(PEOPLE, len(NAMES))), np.round(rng.lognormal(0, 0.5, PEOPLE), 4)
answers = rng.integers(1, 6, (PEOPLE, len(QUESTIONS)))


def imported(service):
    """Everyone has answered everything, and has a weight."""
    study = service.create(len(QUESTIONS), model=None, attributes=NAMES)
    rows = [[f"p{n}", weights[n], *(f"v{v}" for v in levels[n]), *answers[n]] for n in range(PEOPLE)]
    for start in range(0, PEOPLE, 2500):
        upload(study, "/responses/import", ["id", "respondent_weight", *NAMES, *QUESTIONS], rows[start : start + 2500])
    return study


def svy_shares():
    """With their standard errors, for the total and each attribute's values."""
    data = pl.DataFrame(
        {"w": weights} | dict(zip(NAMES, levels.T, strict=True)) | dict(zip(QUESTIONS, answers.T, strict=True))
    )
    sample = svy.Sample(data, svy.Design(wgt="w"))
    for by in (None, *NAMES):
        for question in QUESTIONS:  # this is quicker than giving it the list
            sample.estimation.prop(question, by=by)


def bare_sums():
    for column in answers.T:
        for level in (0, *levels.T):
            np.bincount(6 * level + column, weights)


def seconds(study, route, **view):
    """The first read, and the median of nine more."""

    def read():
        study.client.send("GET", study.path + route, params=view)

    return timed(read), timed(read, 9)


for name in DATABASES:
    with deployed(name) as deployment:
        whole, split = imported(deployment), fill(deployment, len(QUESTIONS), 30)
        split.post("/close")
        borrowing.fitted(split, 300)
        peer = timed(svy_shares, 3)
        print(f"{name}\n  svy's shares: {peer:.2f} s; the bare sums: {timed(bare_sums, 5):.3f} s")
        first, later = seconds(whole, "/tables", banner=NAMES, weights="given")
        print(
            f"  a weighted book: {later:.2f} s, or {peer / later:.1f} times as fast ({first:.2f} s with the first load)"
        )
        for title, study, route, view in (
            ("a raked book with borrowing", split, "/tables", {"banner": NAMES, "margin": MARGINS}),
            ("shares by a group", whole, "/estimates", {"by": "a0", "shares": True}),
            ("the same, weighted", whole, "/estimates", {"by": "a0", "shares": True, "weights": "given"}),
            ("the same, with borrowing", split, "/estimates", {"by": "a0", "shares": True}),
            ("a book by a rotating question", split, "/tables", {"banner": "q0"}),
        ):
            first, later = seconds(study, route, **view)
            print(f"  {title}: {later:.3f} s ({first:.2f} s at first)", flush=True)
