"""The manual's links lead somewhere, and its worked example is what the service's own code gives."""

import re
from pathlib import Path

import numpy as np
import pytest

from fieldwise.analysis.means import estimates
from fieldwise.analysis.schemas import EstimatesRequest
from fieldwise.analysis.workings import Workings
from fieldwise.auth.callers import SERVICE
from tests.support import borrowing

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def worked_example():
    """Field 600 generated people, and follow the share who say yes to one question through each step."""
    questions, crowd = borrowing.partisans()
    frame = borrowing.fielded(
        borrowing.CASES["drift, and an importance raised"], questions, crowd, 600, np.random.default_rng(1)
    )
    regions = {"N": 40, "S": 30, "E": 15, "W": 15}
    margins = [f"region:{region}={share}" for region, share in regions.items()]
    request = EstimatesRequest(question=["q0"], top=1, margin=margins)
    (row,) = estimates(frame, request, SERVICE).estimates
    header, *people = Workings(frame, request).rows({person: str(person) for person in range(601)})
    column = {
        name: np.array([cells[place] for cells in people], float) for place, name in enumerate(header) if place > 3
    }
    asked = column["asked"] == 1
    answers = column["answer"][asked]
    design_weight = column["answer_weight"][asked] / column["weight"][asked]
    weighted = np.average(answers, weights=column["answer_weight"][asked])
    of_everyone = np.average(column["borrowed"], weights=column["weight"])
    of_those_asked = np.average(column["borrowed"], weights=column["drawn_weight"])
    assert row.estimate == pytest.approx(weighted + row.beta * (of_everyone - of_those_asked))
    return [
        f"{asked.sum()} were asked",
        f"{answers.sum():.0f} said yes",
        f"{answers.mean():.1%}",
        f"{np.average(answers, weights=design_weight):.1%}",
        f"{weighted:.1%}",
        f"{100 * abs(of_everyone - of_those_asked):.1f} points {'higher' if of_everyone > of_those_asked else 'lower'}",
        f"{row.beta:.2f}",
        f"{row.estimate:.1%}",
        f"{row.ci_low:.1%} to {row.ci_high:.1%}",
        f"{row.human_ci_low:.1%} to {row.human_ci_high:.1%}",
        f"{row.effective_base:.0f}",
        f"{row.effective_n:.0f}",
        f"from {design_weight.min():.1f} to {design_weight.max():.1f}",
    ]


def test_the_worked_example_has_the_figures_that_the_service_gives():
    page = " ".join((ROOT / "docs/estimate.md").read_text().split())
    assert [figure for figure in worked_example() if figure not in page] == []
