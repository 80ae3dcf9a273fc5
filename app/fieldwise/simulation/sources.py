"""Open a past wave wherever it is: in a dataset folder or its zip file, in a data file, or in a study."""

import io
import re
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from fieldwise.admin import loading
from fieldwise.client import Client
from fieldwise.db.migrate import migrate
from fieldwise.errors import Invalid, NotFound
from fieldwise.exports import dataset
from fieldwise.exports.respondents import Respondents
from fieldwise.imports.datasets import Dataset
from fieldwise.imports.loading import Reading
from fieldwise.records import frame_cache
from fieldwise.records.store import Store
from fieldwise.settings import Settings
from fieldwise.spreadsheets.reading import File
from fieldwise.studies.definitions import STUDY_ID

LOADED = "loaded"


def folder_at(path: Path) -> Dataset | None:
    """Open a dataset folder, zipped or not, or return None if the path holds something else."""
    if path.is_dir():
        return Dataset(path)
    if zipfile.is_zipfile(path) and (root := zipfile.Path(path)).joinpath("questions.json").exists():
        return Dataset(root)
    return None


def study_named(source: str, connect: Callable[[], Client]) -> Client:
    """Connect to the service that has this study, which is all that a source can be if there is no such path."""
    nothing = f"{source}: there is no such file or folder"
    if not re.fullmatch(STUDY_ID, source):
        raise Invalid(nothing)
    try:
        client = connect()
    except Invalid as error:
        raise Invalid(f"{nothing}. If it is a study, {error.detail}") from None
    if all(study["id"] != source for study in client.studies()):
        raise NotFound(f"{nothing}, and no such study")
    return client


@contextmanager
def in_a_study(path: Path, reading: Reading) -> Iterator[tuple[Store, loading.Loaded]]:
    """Load a data file into a database of its own, so that it is read just as `fieldwise load` reads it."""
    file = File(path.read_bytes(), path.name, reading.encoding)
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Settings.model_construct(database_url=f"sqlite:///{folder}/loaded.db"))
        with closing(store.database):
            migrate(store.database)
            yield store, loading.load(store, file, loading.Load(id=LOADED, **dict(reading)), "command")


def open_dataset(source: str, connect: Callable[[], Client], tell: Callable[[str], None]) -> Dataset:
    """Open any source as a dataset. `tell` is given whatever the user should know about how it was read."""
    path = Path(source)
    if not path.exists():
        study = study_named(source, connect).study(source)
        return _unzipped(study.client.send("GET", f"{study.path}/exports/dataset.zip").content)
    if data := folder_at(path):
        return data
    with in_a_study(path, Reading()) as (store, _), frame_cache.for_a_file(store, LOADED, Respondents) as respondents:
        dataset.write(zipped := io.BytesIO(), respondents)
    data = _unzipped(zipped.getvalue())
    tell(
        f"Read {len(data.questions)} single choices and numbers from {path.name}, with no survey weights. To see or "
        "correct how its columns were read, use `fieldwise load`, and then name the study here."
    )
    return data


def _unzipped(content: bytes) -> Dataset:
    archive = zipfile.ZipFile(io.BytesIO(content))
    archive.filename = "dataset.zip"
    return Dataset(zipfile.Path(archive))
