"""FastAPI wiring for the API's conventions: `Allow` on every reply, HEAD, JSON refusals, and the ORM's connections."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Annotated, Any

from django.db import connections
from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from port.errors import ApiError
from port.payload import Payload

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "TRACE")


async def read_payload(request: Request) -> Payload:
    return Payload(request.headers.get("content-type", ""), await request.body())


Body = Annotated[Payload, Depends(read_payload)]


def uses_orm[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Close the worker thread's connection afterwards, as Django does at the end of a request."""

    @wraps(function)
    def closing(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(*args, **kwargs)
        finally:
            connections.close_all()

    return closing


class ResourceRoute(APIRoute):
    """Turns an `ApiError` into a reply, and adds `Allow` to successes and refusals alike."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def reply(request: Request) -> Response:
            try:
                response = await handle(request)
            except ApiError as error:
                response = JSONResponse(error.body, error.status, error.headers)
            response.headers["Allow"] = request.state.allow
            return response

        return reply


class Resource(APIRouter):
    """The methods of one path. `guards` are dependencies that run before any of them, and before a 405."""

    def __init__(self, path: str, *guards: Callable[..., Any]) -> None:
        dependencies = [Depends(guard) for guard in (self.note_allowed, *guards)]
        super().__init__(route_class=ResourceRoute, dependencies=dependencies)
        self.path = path
        self.served: set[str] = set()

    def on[F: Callable[..., Any]](self, *methods: str, status: int = 200) -> Callable[[F], F]:
        """Register a synchronous endpoint. One for GET also answers HEAD."""
        served = [*methods, "HEAD"] if "GET" in methods else [*methods]
        self.served.update(served)

        def register(endpoint: F) -> F:
            response_class = Response if status == 204 else JSONResponse
            self.add_api_route(
                self.path,
                uses_orm(endpoint),
                methods=served,
                status_code=status,
                response_model=None,
                response_class=response_class,
            )
            return endpoint

        return register

    async def note_allowed(self, request: Request) -> None:
        request.state.allow = ", ".join(method for method in METHODS if method in self.served or method == "OPTIONS")


async def refuse_method(request: Request) -> None:
    raise ApiError(405, f'Method "{request.method}" not allowed.')


def include(app: FastAPI, *resources: Resource) -> None:
    """Add the resources in order, each with a 405 for the methods that it lacks."""
    for resource in resources:
        resource.add_api_route(
            resource.path, refuse_method, methods=[method for method in METHODS if method not in resource.served]
        )
        app.include_router(resource)
