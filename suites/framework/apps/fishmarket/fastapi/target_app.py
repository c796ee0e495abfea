"""The fish market's lots on FastAPI."""

from fastapi import FastAPI
from port import routes
from port.web import include

app = FastAPI(openapi_url=None, redirect_slashes=False)
include(app, routes.collection, routes.item)
