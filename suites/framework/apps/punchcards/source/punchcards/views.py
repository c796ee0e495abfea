from django.http import HttpResponse
from django.utils.http import content_disposition_header
from rest_framework import viewsets
from rest_framework.decorators import action
from rest_framework.exceptions import NotFound
from rest_framework.parsers import JSONParser, MultiPartParser
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request

from punchcards.models import Card
from punchcards.renderers import EnvelopeRenderer
from punchcards.serializers import CardChangeSerializer, CardSerializer


class CardViewSet(viewsets.ModelViewSet):
    queryset = Card.objects.all()
    lookup_value_regex = "[0-9]+"
    http_method_names = ["get", "post", "patch", "delete", "head", "options"]
    parser_classes = [MultiPartParser, JSONParser]
    renderer_classes = [JSONRenderer, EnvelopeRenderer]

    def get_serializer_class(self) -> type[CardSerializer]:
        return CardChangeSerializer if self.action == "partial_update" else CardSerializer

    def perform_destroy(self, instance: Card) -> None:
        instance.scan.delete(save=False)
        instance.delete()

    @action(detail=True)
    def download(self, request: Request, pk: str, format: str | None = None) -> HttpResponse:
        card = self.get_object()
        if not card.scan:
            raise NotFound("This card has not been scanned yet.")
        with card.scan.open() as scan:
            content = scan.read()
        headers = {
            "Content-Disposition": content_disposition_header(True, card.filename),
            "X-Content-SHA256": card.sha256,
        }
        return HttpResponse(content, content_type=card.content_type, headers=headers)
