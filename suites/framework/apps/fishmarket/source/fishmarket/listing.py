"""How the list is ordered and cut into pages."""

from django.db.models import QuerySet
from rest_framework.filters import OrderingFilter
from rest_framework.pagination import CursorPagination
from rest_framework.request import Request
from rest_framework.views import APIView

from fishmarket.models import Lot


class StableOrdering(OrderingFilter):
    """Breaks ties by id, so that a cursor always means the same place."""

    def get_ordering(self, request: Request, queryset: QuerySet[Lot], view: APIView) -> list[str]:
        return [*super().get_ordering(request, queryset, view), "id"]


class LotPages(CursorPagination):
    page_size = 3
    page_size_query_param = "size"
    max_page_size = 6
