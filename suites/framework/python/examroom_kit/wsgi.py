"""A threaded WSGI server that holds each reply until the application has finished with its request."""

import io
import socketserver
from collections.abc import Callable
from pathlib import Path
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment
from wsgiref.util import is_hop_by_hop

from examroom_kit import routes


class Handler(WSGIRequestHandler):
    def setup(self) -> None:
        super().setup()
        self.client_address = ("127.0.0.1", 0)

    def get_environ(self) -> WSGIEnvironment:
        environ = super().get_environ()
        if "content-type" not in self.headers:
            del environ["CONTENT_TYPE"]
        return environ

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """The server's output is for its errors."""


class Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 128
    base_environ = {"SERVER_NAME": "testserver", "SERVER_PORT": "80", "SCRIPT_NAME": ""}

    def __init__(self, path: Path, application: WSGIApplication, modules: list[str]) -> None:
        super().__init__(str(path), Handler)
        self.application, self.modules = application, modules

    def get_app(self) -> WSGIApplication:
        return self.answer

    def answer(self, environ: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
        environ["wsgi.input"] = io.BytesIO(environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0)))
        environ["wsgi.multithread"] = True
        routes.current.set(route := routes.Route())
        head: list[Any] = []
        body = io.BytesIO()

        def start(status: str, headers: list[tuple[str, str]], error: Any = None, /) -> Callable[[bytes], object]:
            head[:] = status, headers
            return body.write

        chunks = self.application(environ, start)
        try:
            body.writelines(chunks)
        finally:
            getattr(chunks, "close", lambda: None)()
        # Joining makes a plain `str` of a subclass, which wsgiref refuses.
        headers = [("".join(name), "".join(value)) for name, value in head[1] if not is_hop_by_hop(name)]
        start_response(head[0], [*headers, (routes.HEADER, route.header(self.modules))])
        return [body.getvalue()]
