"""Version 2: class-based views, which see only enabled aliases and disable instead of deleting."""

from rest_framework.generics import RetrieveUpdateDestroyAPIView
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from mailroom.models import Alias
from mailroom.serializers import AliasSerializer


class AliasList(APIView):
    def get(self, request: Request) -> Response:
        rows = Alias.objects.filter(enabled=True)
        return Response(AliasSerializer(rows, many=True).data, headers={"X-Total-Count": str(len(rows))})

    def post(self, request: Request) -> Response:
        serializer = AliasSerializer(data=request.data)
        serializer.is_valid(raise_exception=True)
        location = request.build_absolute_uri(f"/v2/aliases/{serializer.save().address}/")
        return Response(serializer.data, status=201, headers={"Location": location})


class AliasDetail(RetrieveUpdateDestroyAPIView):
    queryset = Alias.objects.filter(enabled=True)
    serializer_class = AliasSerializer
    lookup_field = "address"

    def perform_destroy(self, alias: Alias) -> None:
        alias.enabled = False
        alias.save()
