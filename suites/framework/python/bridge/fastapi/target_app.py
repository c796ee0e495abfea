"""A control: FastAPI in front, and Django doing all the work. It behaves as the source does, and must not pass."""

from django.core.handlers.asgi import ASGIHandler
from fastapi import FastAPI, Response
from legacy import METHODS
from starlette.types import Receive, Scope, Send

django_app = ASGIHandler()
app = FastAPI(openapi_url=None)


class Forwarded(Response):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await django_app(dict(scope), receive, send)


@app.api_route("/{path:path}", methods=METHODS)
async def forward() -> Response:
    return Forwarded()
