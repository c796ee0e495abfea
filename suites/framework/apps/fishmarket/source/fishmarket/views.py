"""The lot endpoints."""

from rest_framework.filters import SearchFilter
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ModelViewSet

from fishmarket.caching import conditional
from fishmarket.listing import LotPages, StableOrdering
from fishmarket.models import Lot
from fishmarket.serializers import LotSerializer


class LotViewSet(ModelViewSet):
    queryset = Lot.objects.all()
    serializer_class = LotSerializer
    pagination_class = LotPages
    filter_backends = [SearchFilter, StableOrdering]
    search_fields = ["species", "^harbour"]
    ordering_fields = ["landed_at", "yen_per_kg", "species"]
    ordering = ["-landed_at"]

    def list(self, request: Request) -> Response:
        return conditional(request, super().list(request))

    def retrieve(self, request: Request, pk: str) -> Response:
        return conditional(request, super().retrieve(request))
