from collections.abc import Callable
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from rest_framework import mixins, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import Serializer

from roastery import workflow
from roastery.models import Order
from roastery.serializers import EditSerializer, OrderSerializer, TransitionSerializer


class OrderViewSet(mixins.ListModelMixin, mixins.CreateModelMixin, mixins.RetrieveModelMixin, viewsets.GenericViewSet):
    serializer_class = OrderSerializer
    lookup_value_regex = "[0-9]+"

    def get_queryset(self) -> QuerySet[Order]:
        orders = Order.objects.select_related("bean")
        if self.request.method != "GET":
            return orders.select_for_update()
        if self.action == "list" and (statuses := self.request.query_params.getlist("status")):
            return orders.filter(status__in=statuses)
        return orders

    @transaction.atomic
    def perform_create(self, serializer: OrderSerializer) -> None:
        workflow.record(serializer.save(), "created", None)

    def get_success_headers(self, data: dict[str, Any]) -> dict[str, str]:
        return {"Location": f"/api/orders/{data['id']}/"}

    def partial_update(self, request: Request, pk: str) -> Response:
        return self.write(EditSerializer, workflow.edit)

    @action(detail=True, methods=["post"])
    def transition(self, request: Request, pk: str) -> Response:
        return self.write(TransitionSerializer, workflow.move)

    @transaction.atomic
    def write(self, serializer_class: type[Serializer], step: Callable[..., None]) -> Response:
        order = self.get_object()
        command = serializer_class(data=self.request.data)
        command.is_valid(raise_exception=True)
        step(order, **command.validated_data)
        return Response(OrderSerializer(order).data)
