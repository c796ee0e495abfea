"""Loads the source or its port, and serves it until something connects to the stop socket."""

import importlib
import logging
import os
import socket
import sys
import threading
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from examroom_kit import SERVER_SOCKET, STOP_SOCKET, project, routes


def serve(role: str, data: Path, settings: str, entrypoint: str, modules: list[str]) -> None:
    exit_on_connection(data / STOP_SOCKET)
    if role == "fastapi":
        from fastapi import FastAPI

        from examroom_kit import asgi

        routes.watch_fastapi()
        asgi.run(data / SERVER_SOCKET, checked(getattr(load(entrypoint), "app", None), FastAPI, "`app`"), modules)
    else:
        from examroom_kit import wsgi

        application = source(settings) if role == "source" else flask_port(entrypoint)
        wsgi.Server(data / SERVER_SOCKET, application, modules).serve_forever()


def exit_on_connection(path: Path) -> None:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    listener.listen()

    def wait() -> None:
        listener.accept()
        os._exit(0)

    threading.Thread(target=wait, daemon=True).start()


def source(settings: str) -> WSGIApplication:
    from django.core.handlers.wsgi import WSGIHandler
    from django.urls import Resolver404, resolve

    project.start(settings)
    # Without DEBUG, Django would only mail an exception to its administrators.
    errors = logging.StreamHandler()
    errors.setLevel(logging.ERROR)
    logging.getLogger("django.request").addHandler(errors)
    handler = WSGIHandler()

    def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        try:
            match = resolve(environ["PATH_INFO"])
            routes.current.get().path = match.view_name
        except Resolver404:
            pass
        return handler(environ, start_response)

    return application


def flask_port(entrypoint: str) -> WSGIApplication:
    from flask import Flask

    routes.watch_flask()
    module = load(entrypoint)
    app, factory = getattr(module, "app", None), getattr(module, "create_app", None)
    if app is None and callable(factory):
        return checked(factory(), Flask, "what `create_app()` returns")
    return checked(app, Flask, "`app`")


def load(entrypoint: str) -> ModuleType:
    return importlib.import_module(entrypoint.removesuffix(".py").replace("/", "."))


def checked[T](app: object, kind: type[T], what: str) -> T:
    if not isinstance(app, kind):
        sys.exit(f"{what} must be a {kind.__name__}, and is {'missing' if app is None else f'a {type(app).__name__}'}")
    return app
