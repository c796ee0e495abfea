"""The mail room's URLs. Those of the first version have no trailing slash."""

from django.urls import path, re_path
from mailroom.models import ADDRESS_PATTERN
from mailroom.views import classes, functions, viewsets
from rest_framework.routers import SimpleRouter

router = SimpleRouter()
router.register("v3/aliases", viewsets.AliasViewSet)
urlpatterns = [
    path("v1/aliases", functions.aliases),
    re_path(rf"^v1/aliases/(?P<address>{ADDRESS_PATTERN})$", functions.alias),
    path("v2/aliases/", classes.AliasList.as_view()),
    re_path(rf"^v2/aliases/(?P<address>{ADDRESS_PATTERN})/$", classes.AliasDetail.as_view()),
    *router.urls,
]
handler404 = "mailroom.slashes.unknown_path"
