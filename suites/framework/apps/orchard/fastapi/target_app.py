"""The orchard's harvest figures on FastAPI."""

from fastapi import FastAPI, Request
from port import pickings, plots
from port.schema import Values
from port.web import Body, Resource, include

plot_list = Resource("/api/plots/")
plot = Resource("/api/plots/{pk:int}/")
picking_list = Resource("/api/pickings/")
summary = Resource("/api/summary/")


@plot_list.on("GET")
def list_plots(request: Request) -> list[Values]:
    return plots.search(request.query_params.multi_items())


@plot.on("GET")
def read_plot(pk: int, request: Request) -> Values:
    return plots.read(pk, request.query_params.multi_items())


@plot.on("DELETE", status=204)
def delete_plot(pk: int, request: Request) -> None:
    plots.delete(pk, request.query_params.multi_items())


@picking_list.on("POST", status=201)
def create_picking(body: Body) -> Values:
    return pickings.create(body)


@summary.on("GET")
def summarise(request: Request) -> Values:
    return pickings.summary(request.query_params.multi_items())


app = FastAPI(openapi_url=None, redirect_slashes=False)
include(app, plot_list, plot, picking_list, summary)
