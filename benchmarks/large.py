"""A large study of related answers."""

import secrets
from contextlib import closing

import numpy as np
import sqlalchemy as sa

from fieldwise.db import tables
from fieldwise.db.engine import Database
from tests.support.studies import at_once

PEOPLE, TIMES = 10_000, 10


def fill(service, questions, each):
    """Eight factors, and ten attributes of six values that bear on them."""
    rng, names = np.random.default_rng(0), [f"a{n}" for n in range(10)]
    study = service.create(questions, model=None, per_respondent=each, attributes=names)
    levels = rng.integers(6, size=(PEOPLE, len(names)))
    factors = rng.normal(size=(PEOPLE, 8)) + rng.normal(0, 0.3, (10, 6, 8))[np.arange(10), levels].sum(axis=1)
    latent = factors @ rng.normal(0, 0.25, (8, questions)) + rng.normal(size=(PEOPLE, questions))
    answers = np.clip(np.round(3 + latent), 1, 5)

    def interview(person):
        units = study.next_assignment(f"p{person}", {n: f"v{v}" for n, v in zip(names, levels[person], strict=True)})
        study.respond(f"p{person}", {name: answers[person, int(name[1:])] for name in units["units"]})

    at_once(interview, range(PEOPLE))
    return study


def multiply(service, study):
    """Copy its people, so that a larger study need not be fielded. Its tallies are left behind."""
    with closing(Database(service.database_url)) as database, database.write() as connection:
        pk = connection.scalar(sa.select(tables.studies.c.pk).where(tables.studies.c.id == study.id))
        for copy in range(1, TIMES):
            for table in (tables.people, tables.assignments, tables.answers):
                new = {"person": table.c.person + copy * PEOPLE}
                new |= {"rank": table.c.rank + secrets.token_hex(2)} if table is tables.people else {}
                rows = sa.select(*(new.get(each.name, each) for each in table.c))
                rows = rows.where(table.c.study == pk, table.c.person <= PEOPLE)
                connection.execute(sa.insert(table).from_select(table.c.keys(), rows))
        connection.execute(sa.update(tables.studies).where(tables.studies.c.pk == pk).values(people=TIMES * PEOPLE))
