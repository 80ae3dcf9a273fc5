"""What routing adds to a prediction, with the local embedding model: python -m benchmarks.routing CES_FOLDER"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.support import timed
from fieldwise.admin import service as admin
from fieldwise.db.migrate import migrate
from fieldwise.imports import applying, people
from fieldwise.imports.datasets import Dataset
from fieldwise.imports.options import ImportOptions
from fieldwise.predictions import planner
from fieldwise.records.store import Store
from fieldwise.routing import evaluation, serving, supervision, training
from fieldwise.settings import Model, Settings
from fieldwise.studies.definitions import Definition

PEOPLE = 100
data = Dataset(Path(sys.argv[1]))
made_up = evaluation.generated()
questions = data.questions[:20]

with tempfile.TemporaryDirectory() as folder:
    models = {name: Model(model=name, base_url="http://127.0.0.1:9") for name in ("small", "large")}  # never called
    store = Store(Settings(database_url=f"sqlite:///{folder}/f.db", routers=folder, models=models))
    migrate(store.database)
    training.train(replace(made_up, questions=questions, attributes=data.attributes), training.Recipe()).save(
        Path(folder) / "r.npz"
    )
    fields = {"model": "router:r", "attributes": data.attribute_names, "questions": questions, "adaptive_pool": False}
    admin.create(store, Definition(id="s", budget=0, **fields), "benchmark")
    histories = (
        [supervision.said(*pair) for pair in zip(data.questions, row, strict=True)] for row in data.answers[:PEOPLE]
    )
    pool = (("", n, {"id": n, "attributes": data.attributes[n], "history": each}) for n, each in enumerate(histories))
    applying.run(store, "s", lambda reader: people.pool(reader.study, pool), ImportOptions(), "benchmark")
    planner.plan(store, "s")
    first = timed(lambda: serving.prepare(store, "s"))
    later = timed(lambda: serving.prepare(store, "s"), PEOPLE * len(questions) // serving.AT_ONCE - 1)
    print(f"The first batch, which loads the model and embeds the questions: {first:.1f} s")
    print(
        f"After that, with histories of 30 and the database's work: {1000 * later / serving.AT_ONCE:.2f} ms a "
        "prediction"
    )
