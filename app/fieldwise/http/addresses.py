"""Where the service is, as its users reach it."""

from starlette.requests import Request


def base_url(request: Request) -> str:
    return str(request.app.state.store.settings.public_url or request.base_url).rstrip("/")
