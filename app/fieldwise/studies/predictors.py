"""Which model predicts a study's answers, version by version."""

from pydantic import BaseModel

from fieldwise.studies.definitions import ROUTER

# The queue of predictions that still need a router's choice or a ranked history. No model can have this name.
PREPARE = "the router"


class PinnedModel(BaseModel):
    """What a model's name stood for when a predictor first used it."""

    fingerprint: str
    features: list[str] = []  # These are the optional request parameters in use.
    settled: bool = False  # The endpoint has accepted them, so they may no longer change.


class PredictorVersion(BaseModel):
    model: str
    instructions: str = ""
    history_size: int | None = None
    model_sees: list[str] = []
    pinned: dict[str, PinnedModel] = {}

    @property
    def queue(self) -> str:
        return PREPARE if self.model.startswith(ROUTER) or self.history_size else self.model


class Predictors(BaseModel):
    versions: list[PredictorVersion | None] = [None]  # None stands for no model
    panel: PinnedModel | None = None  # This is a panel's language model, which has no versions.
    # This holds the older version that is still used by each question that has not switched.
    active: dict[int, int] = {}
