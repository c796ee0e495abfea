"""The telescope bookings on Flask."""

from flask import Flask
from port import routes
from port.web import include

app = Flask(__name__)
include(app, routes.bookings, routes.cancellation, routes.availability)
