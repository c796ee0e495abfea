"""The canteen's wallets on Flask, through an application factory."""

from flask import Flask
from port import routes
from port.web import include


def create_app() -> Flask:
    application = Flask(__name__)
    include(application, routes.wallets, routes.transfers)
    return application
