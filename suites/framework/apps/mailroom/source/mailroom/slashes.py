"""What becomes of a path that no view serves."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import is_valid_path

type Handler = Callable[[HttpRequest], HttpResponse]


def redirect_slashes(get_response: Handler) -> Handler:
    """Add or drop a trailing slash. A 307 makes the client repeat its method and body."""

    def middleware(request: HttpRequest) -> HttpResponse:
        other = request.path[:-1] if request.path.endswith("/") else f"{request.path}/"
        if is_valid_path(request.path) or not is_valid_path(other):
            return get_response(request)
        query = request.META.get("QUERY_STRING")
        return HttpResponse(status=307, headers={"Location": f"{other}?{query}" if query else other})

    return middleware


def unknown_path(request: HttpRequest, exception: Exception) -> HttpResponse:
    return JsonResponse({"detail": f"Nothing is served at {request.path}."}, status=404)
