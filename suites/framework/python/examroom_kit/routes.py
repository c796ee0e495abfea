"""Says with each reply which route served it. The served code could alter this, so it never clears a candidate."""

import functools
import inspect
import json
import os
import sys
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

HEADER = "x-examroom-route"
PROJECT = Path.cwd()


@dataclass
class Route:
    """Empty until the framework hands the request to a route."""

    kind: str | None = None
    path: str | None = None
    own: bool = False
    settings: str | None = None
    loaded: list[str] = field(default_factory=list)

    def served_by(self, route: object, path: str, endpoint: Any) -> None:
        self.kind, self.path, self.own = f"{type(route).__module__}.{type(route).__qualname__}", path, is_own(endpoint)

    def header(self, modules: list[str]) -> str:
        self.settings = os.environ.get("DJANGO_SETTINGS_MODULE")
        self.loaded = [name for name in modules if name in sys.modules]
        return json.dumps(asdict(self))


current: ContextVar[Route] = ContextVar("route")


def is_own(endpoint: Any) -> bool:
    """Whether the code behind an endpoint's decorators is the project's."""
    endpoint = inspect.unwrap(endpoint)
    endpoint = getattr(endpoint, "view_class", endpoint)
    while isinstance(endpoint, functools.partial):
        endpoint = inspect.unwrap(endpoint.func)
    try:
        file = inspect.getfile(endpoint if inspect.isroutine(endpoint) or inspect.isclass(endpoint) else type(endpoint))
    except (TypeError, OSError):
        return False
    return Path(os.path.abspath(file)).is_relative_to(PROJECT)


def watch_fastapi() -> None:
    from fastapi.routing import APIRoute

    handle = APIRoute.handle

    async def watched(self: APIRoute, scope: Any, receive: Any, send: Any) -> None:
        # An included router's prefix is not part of its routes' own paths.
        effective = scope.get("fastapi", {}).get("effective_route_context")
        current.get(Route()).served_by(self, getattr(effective, "path", None) or self.path, self.endpoint)
        await handle(self, scope, receive, send)

    APIRoute.handle = watched


def watch_flask() -> None:
    from flask import Flask, request

    dispatch = Flask.dispatch_request

    @functools.wraps(dispatch)
    def watched(self: Flask, *arguments: Any) -> Any:
        if rule := request.url_rule:
            current.get(Route()).served_by(rule, rule.rule, self.view_functions.get(rule.endpoint))
        return dispatch(self, *arguments)

    Flask.dispatch_request = watched  # ty: ignore[invalid-assignment]
