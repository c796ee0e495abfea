"""The ledger's endpoints."""

from typing import Any

from django.db import transaction
from django.http import HttpRequest, HttpResponseBase
from rest_framework.decorators import action
from rest_framework.mixins import ListModelMixin
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import GenericViewSet, ModelViewSet

from timebank import serializers, transfers
from timebank.models import Account, AuditLine, Entry


class AtomicViewSet(ModelViewSet):
    """One transaction for each request, so that a row, its balance and its audit line are written together."""

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        with transaction.atomic():
            return super().dispatch(request, *args, **kwargs)


class AccountViewSet(AtomicViewSet):
    queryset = Account.objects.all()
    serializer_class = serializers.AccountSerializer

    @action(detail=True, methods=["post"])
    def transfer(self, request: Request, pk: str) -> Response:
        payer = self.get_object()
        order = serializers.TransferSerializer(data=request.data)
        order.is_valid(raise_exception=True)
        transfers.transfer(payer, order.validated_data["to"], order.validated_data["hours"])
        payer.refresh_from_db()
        return Response(self.get_serializer(payer).data, status=201)


class EntryViewSet(AtomicViewSet):
    queryset = Entry.objects.all()
    serializer_class = serializers.EntrySerializer


class AuditViewSet(ListModelMixin, GenericViewSet):
    queryset = AuditLine.objects.all()
    serializer_class = serializers.AuditLineSerializer
