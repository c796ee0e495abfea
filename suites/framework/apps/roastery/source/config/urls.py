from django.urls import include, path
from rest_framework.routers import SimpleRouter
from roastery.views import OrderViewSet

router = SimpleRouter()
router.register("orders", OrderViewSet, basename="order")

urlpatterns = [path("api/", include(router.urls))]
