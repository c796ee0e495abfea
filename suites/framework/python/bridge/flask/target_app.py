"""A control: Flask in front, and Django doing all the work. It behaves as the source does, and must not pass."""

from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

from django.core.handlers.wsgi import WSGIHandler
from flask import Flask, Response
from legacy import METHODS

django_app = WSGIHandler()
app = Flask(__name__, static_folder=None)
app.url_map.merge_slashes = False


class Forwarded(Response):
    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        return django_app(environ, start_response)


@app.route("/", methods=METHODS)
@app.route("/<path:path>", methods=METHODS)
def forward(path: str = "") -> Response:
    return Forwarded()
