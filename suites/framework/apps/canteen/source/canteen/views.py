import re

from django.shortcuts import get_object_or_404
from rest_framework.exceptions import ParseError
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from canteen import ledger
from canteen.access import KeyAuthentication, KeyPermission
from canteen.serializers import TransferRequestSerializer, TransferSerializer, WalletSerializer


class SchoolView(APIView):
    authentication_classes = [KeyAuthentication]
    permission_classes = [KeyPermission]


class WalletView(SchoolView):
    def get(self, request: Request, code: str) -> Response:
        wallet = get_object_or_404(request.auth.school.wallets, code=code)
        return Response(WalletSerializer(wallet).data, headers={"Cache-Control": "no-store"})


class TransferView(SchoolView):
    def post(self, request: Request) -> Response:
        idempotency_key = request.headers.get("Idempotency-Key", "")
        if not re.fullmatch(r"[A-Za-z0-9_-]{4,32}", idempotency_key):
            raise ParseError("Send an Idempotency-Key of 4 to 32 letters, digits, hyphens or underscores.")
        wanted = TransferRequestSerializer(data=request.data)
        wanted.is_valid(raise_exception=True)
        transfer, replayed = ledger.pay(request.auth, idempotency_key, **wanted.validated_data)
        headers = {"Idempotency-Replayed": "true"} if replayed else {}
        return Response(TransferSerializer(transfer).data, status=201, headers=headers)
