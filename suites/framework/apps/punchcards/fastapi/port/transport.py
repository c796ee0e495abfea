"""FastAPI's side of forms and formats."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from fastapi.responses import JSONResponse
from port import formats
from port.forms import Submission, is_multipart, uploaded
from port.web import Body, Resource, ResourceRoute
from starlette.exceptions import HTTPException


async def read_submission(request: Request, payload: Body) -> Submission:
    if not is_multipart(payload):
        return Submission(payload, {})
    try:
        async with request.form() as form:
            parts = {
                name: part if isinstance(part, str) else uploaded(part.filename, part.content_type, await part.read())
                for name, part in form.items()
            }
    except HTTPException:
        parts = {}
    return Submission(payload, parts)


Form = Annotated[Submission, Depends(read_submission)]


async def choose_format(request: Request) -> None:
    name = request.path_params.get("suffix") or request.query_params.get("format")
    request.state.enveloped = formats.negotiate(name, request.headers.get("accept", "*/*")) == formats.ENVELOPED


class FormattedRoute(ResourceRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def reply(request: Request) -> Response:
            response = await handle(request)
            response.headers["Vary"] = "Accept"
            if getattr(request.state, "enveloped", False) and isinstance(response, JSONResponse):
                response.body = formats.envelope(response.status_code, bytes(response.body))
                response.headers.update({"Content-Type": formats.ENVELOPED, "Content-Length": str(len(response.body))})
            return response

        return reply


def spellings(stem: str) -> list[Resource]:
    """A resource for each way to end the path."""
    resources = [Resource(stem + ending, choose_format) for ending in ("/", ".{suffix}", ".{suffix}/")]
    for resource in resources:
        resource.route_class = FormattedRoute
    return resources
