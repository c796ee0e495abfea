"""The bakery's endpoints."""

from rest_framework.generics import ListAPIView
from rest_framework.viewsets import ModelViewSet

from bakery.models import Formula, Ingredient
from bakery.serializers import FormulaSerializer, IngredientSerializer


class FormulaViewSet(ModelViewSet):
    queryset = Formula.objects.all()
    serializer_class = FormulaSerializer


class IngredientList(ListAPIView):
    queryset = Ingredient.objects.order_by("name", "id")
    serializer_class = IngredientSerializer
