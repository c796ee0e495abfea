"""Flask wiring for the API's conventions: `Allow` on every reply, JSON refusals, and the ORM's connections."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.db import connections
from flask import Blueprint, Flask, Response, request
from flask.typing import ResponseReturnValue
from port.errors import ApiError
from port.payload import Payload

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "TRACE")

type View = Callable[..., ResponseReturnValue]


def payload() -> Payload:
    return Payload(request.content_type or "", request.get_data())


def refusal(error: ApiError) -> ResponseReturnValue:
    return error.body, error.status, error.headers


def refuse_method(**_: Any) -> ResponseReturnValue:
    raise ApiError(405, f'Method "{request.method}" not allowed.')


class Resource(Blueprint):
    """The methods of one resource, at each of its paths. `guard` runs before any of them, and before a 405."""

    def __init__(self, name: str, *paths: str, guard: Callable[[], None] | None = None) -> None:
        super().__init__(name, __name__)
        self.paths = paths
        self.guard = guard
        self.served: set[str] = set()
        self.register_error_handler(ApiError, refusal)
        self.after_request(self.add_allow)

    def on(self, *methods: str) -> Callable[[View], View]:
        """Register a view. One for GET also answers HEAD."""
        self.served.update([*methods, "HEAD"] if "GET" in methods else methods)
        return lambda view: self.add_view(view, list(methods))

    def add_view(self, view: View, methods: list[str]) -> View:
        @wraps(view)
        def guarded(**arguments: Any) -> ResponseReturnValue:
            if self.guard:
                self.guard()
            return view(**arguments)

        for path in self.paths:
            self.add_url_rule(path, view_func=guarded, methods=methods, provide_automatic_options=False)
        return view

    def add_allow(self, response: Response) -> Response:
        response.headers["Allow"] = ", ".join(method for method in METHODS if method in self.served or method == "OPTIONS")
        return response


def include(app: Flask, *resources: Resource) -> None:
    """Add the resources, each with a 405 for the methods that it lacks."""
    for resource in resources:
        resource.add_view(refuse_method, [method for method in METHODS if method not in resource.served])
        app.register_blueprint(resource)
    # Django closes a thread's connection when its own request ends, and it sees no request here.
    app.teardown_request(lambda _: connections.close_all())
