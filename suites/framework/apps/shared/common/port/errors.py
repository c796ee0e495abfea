"""Failures, in the shapes that the API's clients already know."""

from typing import Any

from django.db.models import Model, QuerySet


class ApiError(Exception):
    """A refusal to send as JSON. A plain message is wrapped as `{"detail": message}`."""

    def __init__(self, status: int, body: Any, headers: dict[str, str] | None = None) -> None:
        super().__init__(body)
        self.status = status
        self.body = {"detail": body} if isinstance(body, str) else body
        self.headers = headers or {}


class Invalid(ApiError):
    """Bad input: one message, a list of messages, or errors keyed by field or index."""

    def __init__(self, errors: str | list[str] | dict[str, Any]) -> None:
        super().__init__(400, [errors] if isinstance(errors, str) else errors)


def find[M: Model](rows: QuerySet[M], **lookup: Any) -> M:
    """The one matching row, or a 404. A key of the wrong type has a message of its own."""
    try:
        return rows.get(**lookup)
    except rows.model.DoesNotExist:
        raise ApiError(404, f"No {rows.model.__name__} matches the given query.") from None
    except ValueError:
        raise ApiError(404, "Not found.") from None
