"""The bakery's URLs."""

from bakery.views import FormulaViewSet, IngredientList
from django.urls import path
from rest_framework.routers import SimpleRouter

router = SimpleRouter()
router.register("api/formulas", FormulaViewSet)
urlpatterns = [path("api/ingredients/", IngredientList.as_view()), *router.urls]
