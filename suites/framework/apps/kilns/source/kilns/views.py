"""The kiln endpoints."""

from rest_framework.viewsets import ModelViewSet

from kilns.models import Kiln
from kilns.serializers import KilnSerializer


class KilnViewSet(ModelViewSet):
    queryset = Kiln.objects.all()
    serializer_class = KilnSerializer
