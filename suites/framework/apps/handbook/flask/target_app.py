"""The lifeboat station's handbook on Flask."""

from flask import Flask
from port import routes
from port.web import include

app = Flask(__name__)
include(app, routes.pages, routes.revisions)
