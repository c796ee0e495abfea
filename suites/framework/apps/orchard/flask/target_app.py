"""The orchard's harvest figures on Flask."""

from flask import Flask, request
from port import pickings, plots
from port.queries import Pairs
from port.schema import Values
from port.web import Resource, include, payload

plot_list = Resource("plots", "/api/plots/")
plot = Resource("plot", "/api/plots/<int:pk>/")
picking_list = Resource("pickings", "/api/pickings/")
summary = Resource("summary", "/api/summary/")


def query() -> Pairs:
    return request.args.items(multi=True)


@plot_list.on("GET")
def list_plots() -> list[Values]:
    return plots.search(query())


@plot.on("GET")
def read_plot(pk: int) -> Values:
    return plots.read(pk, query())


@plot.on("DELETE")
def delete_plot(pk: int) -> tuple[str, int]:
    plots.delete(pk, query())
    return "", 204


@picking_list.on("POST")
def create_picking() -> tuple[Values, int]:
    return pickings.create(payload()), 201


@summary.on("GET")
def summarise() -> Values:
    return pickings.summary(query())


app = Flask(__name__)
include(app, plot_list, plot, picking_list, summary)
