"""The observatory's URLs."""

from django.urls import path
from observatory.views import ProposalViewSet, SignInView
from rest_framework.routers import SimpleRouter

router = SimpleRouter()
router.register("api/proposals", ProposalViewSet, basename="proposal")
urlpatterns = [path("api/sign-in/", SignInView.as_view()), *router.urls]
