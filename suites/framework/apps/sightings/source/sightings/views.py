"""The sighting endpoints."""

from rest_framework.decorators import action
from rest_framework.permissions import IsAuthenticated
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ModelViewSet

from sightings.access import IsAuthorOrReadOnly, MemberTokenAuthentication
from sightings.models import Sighting
from sightings.serializers import SightingSerializer


class SightingViewSet(ModelViewSet):
    queryset = Sighting.objects.select_related("author")
    serializer_class = SightingSerializer
    authentication_classes = [MemberTokenAuthentication]
    permission_classes = [IsAuthorOrReadOnly]

    def perform_create(self, serializer: SightingSerializer) -> None:
        serializer.save(author=self.request.user)

    @action(detail=False, permission_classes=[IsAuthenticated])
    def mine(self, request: Request) -> Response:
        return Response(self.get_serializer(request.user.sightings.all(), many=True).data)
