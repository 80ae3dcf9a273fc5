"""A small client for a running service."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Self, TypedDict
from urllib.parse import quote, unquote

import httpx

from fieldwise.errors import FIELD_HEADER, FieldwiseError

Json = dict[str, Any]


class Assignment(TypedDict):
    status: str
    assignment_id: str
    unit: str
    units: list[str]
    expires_at: str
    questions: list[Json]
    token: str
    response_status: str


class Estimate(TypedDict):
    """The fields used most; docs/api.md lists them all."""

    question_id: str
    group: str | None
    option: str | None
    label: str | None
    n: int
    n_paired: int
    n_pool: int
    human_mean: float | None
    estimate: float | None
    std_error: float | None
    ci_low: float | None
    ci_high: float | None
    effective_n: float | None
    n_checked: int | None
    reason: str | None


class ApiError(FieldwiseError):
    def __init__(self, status: int, code: str, detail: str, field: str | None = None) -> None:
        super().__init__(detail)
        self.status = status
        self.code = code
        self.field = field


class Client:
    def __init__(self, url: str = "http://127.0.0.1:8000", key: str = "", timeout: float = 600) -> None:
        self.url = url.rstrip("/")
        self.http = httpx.Client(base_url=self.url, headers={"authorization": f"Bearer {key}".strip()}, timeout=timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.http.close()

    def send(self, method: str, path: str, stream: bool = False, **options: Any) -> httpx.Response:
        given = {name: value for name, value in options.get("params", {}).items() if value is not None}
        options["params"] = given or None  # An empty set would wipe a query string in the path.
        try:
            response = self.http.send(self.http.build_request(method, path, **options), stream=stream)
        except httpx.TransportError as error:
            raise ApiError(
                503, "unreachable", f"cannot reach Fieldwise at {self.url} ({error}); is it running?"
            ) from None
        if response.is_success:
            return response
        response.read()
        body = response.json() if "json" in response.headers.get("content-type", "") else {}
        status = response.status_code
        field = unquote(response.headers.get(FIELD_HEADER, "")) or None
        raise ApiError(status, body.get("error", "error"), body.get("detail", f"HTTP {status}"), field)

    def studies(self) -> list[Json]:
        return list(self.send("GET", "/v1/studies").json()["studies"])

    def create_study(self, definition: Mapping[str, Any]) -> "Study":
        return self.study(self.send("POST", "/v1/studies", json=definition).json()["id"])

    def load(self, file: Path, study_id: str, **params: Any) -> Json:
        """Make a study from a data file, with its answers. The reply says what each column was taken to be."""
        with file.open("rb") as content:
            sent = {"files": {"file": (file.name, content)}, "params": {"id": study_id, **params}}
            return dict(self.send("POST", "/v1/data-files", False, **sent).json())

    def study(self, study_id: str) -> "Study":
        return Study(self, study_id)


class Study:
    def __init__(self, client: Client, study_id: str) -> None:
        self.client = client
        self.id = study_id
        self.path = f"/v1/studies/{quote(study_id, safe='')}"

    def get(self, route: str = "", **params: Any) -> Json:
        return dict(self.client.send("GET", self.path + route, params=params).json())

    def post(self, route: str, **body: Any) -> Json:
        return dict(self.client.send("POST", self.path + route, json=body).json())

    def put(self, route: str, **body: Any) -> Json:
        return dict(self.client.send("PUT", self.path + route, json=body).json())

    def delete(self, route: str) -> None:
        self.client.send("DELETE", self.path + route)

    def next_assignment(
        self, respondent_id: str, attributes: Mapping[str, Any] | None = None, **more: Any
    ) -> Assignment:
        return self.post("/next-assignment", respondent_id=respondent_id, attributes=attributes or {}, **more)  # type: ignore[return-value]

    def respond(self, respondent_id: str, answers: Mapping[str, Any], **more: Any) -> str:
        return str(self.post("/responses", respondent_id=respondent_id, answers=answers, **more)["status"])

    def estimates(self, **params: Any) -> list[Estimate]:
        return list(self.get("/estimates", **params)["estimates"])

    def status(self) -> Json:
        return self.get("/status")

    def adjust(self, **settings: Any) -> Json:
        return dict(self.client.send("PATCH", self.path, json=settings).json())

    def set_budget(self, budget: float) -> Json:
        return self.post("/budget", budget=budget)

    def set_weights(self, weights: Mapping[str, float]) -> Json:
        return self.post("/weights", weights=weights)

    def create_key(self, role: str, label: str | None = None) -> str:
        return str(self.post("/keys", role=role, label=label)["key"])

    def exclude(self, respondent_ids: Sequence[str], reason: str, refund: bool = False) -> Json:
        return self.post("/exclusions", respondent_ids=respondent_ids, reason=reason, refund=refund)

    def restore(self, respondent_id: str) -> None:
        self.delete(f"/exclusions/{_in_path(respondent_id)}")

    def erase(self, respondent_id: str) -> str:
        """Erase a person, and return `erased`, or `erasing` while a long read keeps copies in SQLite's log."""
        return str(self.client.send("DELETE", f"{self.path}/respondents/{_in_path(respondent_id)}").json()["status"])

    def upload(self, route: str, file: Path, method: str = "POST", /, **params: Any) -> Json:
        """Upload a file to a route such as /pool, /predictions or /responses/import."""
        with file.open("rb") as content:
            return dict(
                self.client.send(method, self.path + route, files={"file": (file.name, content)}, params=params).json()
            )

    def export(self, name: str, file: Path, **params: Any) -> None:
        """Download an export, such as answers-wide.csv."""
        self.download(f"/exports/{name}", file, **params)

    def download(self, route: str, file: Path, **params: Any) -> None:
        response = self.client.send("GET", self.path + route, stream=True, params=params)
        partial = file.with_name(f"{file.name}.part")  # A download that is cut short must never be taken for the data.
        with closing(response), partial.open("wb") as output:
            output.writelines(response.iter_bytes())
        partial.replace(file)


def coding_route(question_id: str) -> str:
    """Give the start of the routes about one open question."""
    return f"/coding/{_in_path(question_id)}"


def _in_path(text: str) -> str:
    """Quote a text for a path. Dots are quoted too, or an id of ".." would address the study itself."""
    return quote(text, safe="").replace(".", "%2E")
