"""The fish market's URLs."""

from fishmarket.views import LotViewSet
from rest_framework.routers import SimpleRouter

router = SimpleRouter()
router.register("api/lots", LotViewSet)
urlpatterns = router.urls
