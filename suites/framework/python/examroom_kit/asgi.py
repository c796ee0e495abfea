"""uvicorn, holding each reply until the application has finished with its request, background tasks included."""

import socket
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from examroom_kit import routes


def run(path: Path, application: ASGIApp, modules: list[str]) -> None:
    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await application(scope, receive, send)
        scope.update(server=("testserver", 80), client=("127.0.0.1", 0))
        routes.current.set(route := routes.Route())
        held: list[Message] = []

        async def hold(message: Message) -> None:
            held.append(message)

        try:
            await application(scope, receive, hold)
        finally:
            if held:
                held[0]["headers"] = [*held[0].get("headers", []), (routes.HEADER.encode(), route.header(modules).encode())]
            for message in held:
                await send(message)

    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    listener.listen(128)
    config = uvicorn.Config(answer, loop="asyncio", http="h11", ws="none", log_level="warning", proxy_headers=False)
    uvicorn.Server(config).run([listener])
