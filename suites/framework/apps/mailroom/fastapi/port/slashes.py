"""What becomes of a path that no resource serves."""

from collections.abc import Iterable

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from port.web import METHODS, Resource


def other_spelling(path: str) -> str:
    return path[:-1] if path.endswith("/") else f"{path}/"


async def redirect(request: Request) -> Response:
    location = request.url.replace(scheme="", netloc="", path=other_spelling(request.url.path))
    return Response(status_code=307, headers={"Location": str(location)})


async def unknown_path(path: str) -> Response:
    return JSONResponse({"detail": f"Nothing is served at /{path}."}, 404)


def fallbacks(resources: Iterable[Resource]) -> APIRouter:
    """A redirect from each resource's other spelling, then a 404 for the rest."""
    router = APIRouter()
    for resource in resources:
        router.add_api_route(other_spelling(resource.path), redirect, methods=list(METHODS))
    router.add_api_route("/{path:path}", unknown_path, methods=list(METHODS))
    return router
