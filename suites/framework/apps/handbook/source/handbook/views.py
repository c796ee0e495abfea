from typing import Any

from django.db import transaction
from django.shortcuts import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from handbook.conditions import client_has, write_refusal
from handbook.models import Page, Revision
from handbook.serializers import PageSerializer, RevisionSerializer


def page_etag(page: Page) -> str:
    return f'"{page.slug}.{page.revision}"'


def page_headers(page: Page) -> dict[str, str]:
    return {"ETag": page_etag(page), "Cache-Control": "no-cache"}


def read(request: Request, data: dict[str, Any], headers: dict[str, str]) -> Response:
    if client_has(request, headers["ETag"]):
        return Response(status=304, headers=headers)
    return Response(data, headers=headers)


class PageView(APIView):
    def get(self, request: Request, slug: str) -> Response:
        page = get_object_or_404(Page, slug=slug)
        return read(request, PageSerializer(page).data, page_headers(page))

    def put(self, request: Request, slug: str) -> Response:
        return self.write(request, slug, partial=False)

    def patch(self, request: Request, slug: str) -> Response:
        return self.write(request, slug, partial=True)

    @transaction.atomic
    def write(self, request: Request, slug: str, partial: bool) -> Response:
        page = get_object_or_404(Page.objects.select_for_update(), slug=slug)
        # Validation comes first, so that nobody merges an edit only to learn that it was never acceptable.
        edit = PageSerializer(page, data=request.data, partial=partial)
        edit.is_valid(raise_exception=True)
        if refusal := write_refusal(request, page_etag(page)):
            status, detail = refusal
            return Response({"detail": detail}, status=status, headers={"ETag": page_etag(page)} if status == 412 else {})
        comment = edit.validated_data.pop("comment", "")
        if any(getattr(page, name) != value for name, value in edit.validated_data.items()):
            edit.save(revision=page.revision + 1)
            page.revisions.create(number=page.revision, title=page.title, text=page.text, comment=comment)
        return Response(PageSerializer(page).data, headers=page_headers(page))


class RevisionView(APIView):
    def get(self, request: Request, slug: str, number: int) -> Response:
        revision = get_object_or_404(Revision, page__slug=slug, number=number)
        headers = {"ETag": f'"{slug}.{number}"', "Cache-Control": "max-age=31536000, immutable"}
        return read(request, RevisionSerializer(revision).data, headers)
