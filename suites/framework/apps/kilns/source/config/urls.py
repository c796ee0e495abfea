"""The kiln register's URLs."""

from kilns.views import KilnViewSet
from rest_framework.routers import SimpleRouter

router = SimpleRouter()
router.register("api/kilns", KilnViewSet)
urlpatterns = router.urls
