"""The bird club's URLs."""

from rest_framework.routers import SimpleRouter
from sightings.views import SightingViewSet

router = SimpleRouter()
router.register("api/sightings", SightingViewSet)
urlpatterns = router.urls
