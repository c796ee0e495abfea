from django.urls import include, path
from orchard.views import PickingView, PlotViewSet, SummaryView
from rest_framework.routers import SimpleRouter

router = SimpleRouter()
router.register("plots", PlotViewSet, basename="plot")

urlpatterns = [
    path("api/", include(router.urls)),
    path("api/pickings/", PickingView.as_view()),
    path("api/summary/", SummaryView.as_view()),
]
