"""Version 3: a viewset over every alias."""

from django.db.models import Count
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ModelViewSet

from mailroom.models import ADDRESS_PATTERN, Alias
from mailroom.serializers import AliasSerializer


class AliasViewSet(ModelViewSet):
    queryset = Alias.objects.all()
    serializer_class = AliasSerializer
    lookup_field = "address"
    lookup_value_regex = ADDRESS_PATTERN

    @action(detail=False)
    def mailboxes(self, request: Request) -> Response:
        return Response(list(Alias.objects.values("mailbox").annotate(aliases=Count("id")).order_by("mailbox")))

    @action(detail=True, methods=["post"])
    def toggle(self, request: Request, address: str) -> Response:
        alias = self.get_object()
        alias.enabled = not alias.enabled
        alias.save()
        return Response(self.get_serializer(alias).data)
