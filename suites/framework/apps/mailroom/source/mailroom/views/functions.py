"""Version 1: function views, with envelopes and errors of their own."""

from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response

from mailroom.models import Alias
from mailroom.serializers import LegacyAliasSerializer


def write(alias: Alias | None, data: object) -> Response:
    serializer = LegacyAliasSerializer(alias, data=data)
    if not serializer.is_valid():
        return Response({"error": "invalid", "fields": serializer.errors}, status=422)
    serializer.save()
    return Response({"alias": serializer.data}, status=200 if alias else 201)


@api_view(["GET", "HEAD", "POST"])
def aliases(request: Request) -> Response:
    if request.method == "POST":
        return write(None, request.data)
    rows = Alias.objects.all()
    if "to" in request.query_params:
        rows = rows.filter(mailbox=request.query_params["to"])
    return Response({"count": len(rows), "aliases": LegacyAliasSerializer(rows, many=True).data})


@api_view(["GET", "HEAD", "PUT", "DELETE"])
def alias(request: Request, address: str) -> Response:
    """Addresses are matched in any case, and PUT creates one that is missing."""
    found = Alias.objects.filter(address__iexact=address).first()
    if request.method == "PUT":
        data = request.data if isinstance(request.data, dict) else {}
        return write(found, data | {"address": found.address if found else address})
    if found is None:
        return Response({"error": "unknown", "address": address}, status=404)
    if request.method == "DELETE":
        found.delete()
        return Response({"deleted": found.address})
    return Response({"alias": LegacyAliasSerializer(found).data})
