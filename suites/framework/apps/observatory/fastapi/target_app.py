"""The observatory's proposals on FastAPI."""

from fastapi import FastAPI
from port import proposals, sign_in
from port.web import include

app = FastAPI(openapi_url=None, redirect_slashes=False)
include(app, sign_in.current, proposals.collection, proposals.schedule, proposals.item, proposals.approval)
