"""The time bank's URLs."""

from rest_framework.routers import SimpleRouter
from timebank import views

router = SimpleRouter()
router.register("api/accounts", views.AccountViewSet)
router.register("api/entries", views.EntryViewSet)
router.register("api/audit", views.AuditViewSet)
urlpatterns = router.urls
