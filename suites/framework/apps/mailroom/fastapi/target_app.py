"""The mail room's aliases on FastAPI."""

from fastapi import FastAPI
from port import slashes, v1, v2, v3
from port.web import include

RESOURCES = (v1.collection, v1.item, v2.collection, v2.item, v3.collection, v3.mailboxes, v3.item, v3.toggle)

# Starlette's own slash redirect would make `Location` absolute.
app = FastAPI(openapi_url=None, redirect_slashes=False)
include(app, *RESOURCES)
app.include_router(slashes.fallbacks(RESOURCES))
