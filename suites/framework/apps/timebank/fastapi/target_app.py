"""The time bank on FastAPI. The project's own signal receivers still keep balances and the audit log."""

from fastapi import FastAPI
from port import accounts, audit, entries
from port.web import include

app = FastAPI(openapi_url=None, redirect_slashes=False)
include(app, accounts.collection, accounts.item, accounts.transfers, entries.collection, entries.item, audit.collection)
