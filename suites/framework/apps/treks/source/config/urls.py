"""The trek planner's URLs."""

from rest_framework.routers import SimpleRouter
from treks.views import TrekViewSet

router = SimpleRouter()
router.register("api/treks", TrekViewSet)
urlpatterns = router.urls
