from django.urls import include, path
from punchcards.views import CardViewSet
from rest_framework.routers import SimpleRouter
from rest_framework.urlpatterns import format_suffix_patterns

router = SimpleRouter()
router.register("cards", CardViewSet)

urlpatterns = [path("api/", include(format_suffix_patterns(router.urls)))]
