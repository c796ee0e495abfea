"""The audit log's endpoint."""

from port.schema import Values
from port.web import Resource
from timebank.models import AuditLine

collection = Resource("/api/audit/")


@collection.on("GET")
def list_audit_lines() -> list[Values]:
    return [line | {"balance": f"{line['balance']:.2f}"} for line in AuditLine.objects.values()]
