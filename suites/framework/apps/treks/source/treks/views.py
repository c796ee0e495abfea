"""The trek endpoints."""

from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ModelViewSet

from treks.models import Trek, Waypoint
from treks.serializers import TrekSerializer


class TrekViewSet(ModelViewSet):
    queryset = Trek.objects.all()
    serializer_class = TrekSerializer

    @action(detail=True)
    def water(self, request: Request, pk: str) -> Response:
        springs = Waypoint.objects.filter(stage__trek=self.get_object(), has_water=True).order_by("stage__day", "position")
        return Response([{"day": spring.stage.day, "name": spring.name} for spring in springs])
