"""Training on CES, and opening a round for 100,000 members: python -m benchmarks.panels CES_FOLDER"""

import sys
from pathlib import Path

from benchmarks.support import DATABASES, deployed, peak_megabytes, timed, upload
from fieldwise.imports.datasets import Dataset
from tests.support.servers import eventually

data = Dataset(Path(sys.argv[1]))
protocol, names = data.json("protocol.json"), data.attribute_names
known = {str(each) for split in ("train", "val") for each in protocol["splits"][split]}
ids = [question.id for question in data.questions]
earlier = [
    {"attributes": attributes, "answers": dict(zip(ids, answers, strict=True))}
    for person, attributes, answers in zip(data.ids, data.attributes, data.answers.tolist(), strict=True)
    if person in known
]


def measure(service):
    panel = {name: protocol["trials"][0][name] for name in ("candidates", "targets")}
    definition = {
        "id": "panel",
        "budget": 10**6,
        "attributes": names,
        "questions": data.json("questions.json"),
        "panel": panel,
    }
    study = service.api.client.create_study(definition)

    def train():
        study.post("/panel/training", respondents=earlier)
        eventually(lambda: study.get("/panel")["state"] == "ready", 120, 0.2)

    print(f"  training on {len(earlier):,} people: {timed(train):.1f} s")
    members = ((n, *(f'"{data.attributes[n % len(data.ids)][name]}"' for name in names)) for n in range(100_000))
    upload(study, "/pool", ("id", *names), members)
    print(f"  opening a round: {timed(lambda: study.post('/rounds')):.1f} s; peak {peak_megabytes(service.api):.0f} MB")


for database in DATABASES:
    with deployed(database) as deployment:
        print(database)
        measure(deployment)
