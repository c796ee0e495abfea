"""Wallets and transfers as clients send and see them."""

import re
from decimal import Decimal

from canteen.models import AuditRow
from flask import g, request
from flask.typing import ResponseReturnValue
from port import fields, ledger
from port.access import require_key
from port.errors import ApiError, find
from port.schema import Field, Values, validate, whole
from port.web import Resource, payload

TRANSFER = {
    "payer": Field(fields.text(20)),
    "payee": Field(fields.text(20)),
    "amount": Field(fields.decimal(6, 2, low=Decimal("0.01"))),
    "memo": Field(fields.text(40, blank=True), required=False),
}

wallets = Resource("wallets", "/api/wallets/<code>/", guard=require_key)
transfers = Resource("transfers", "/api/transfers/", guard=require_key)


def show_audit(row: AuditRow) -> Values:
    return {
        "transfer": row.transfer_id,
        "wallet": row.wallet.code,
        "actor": row.actor,
        "change": f"{row.change:.2f}",
        "balance": f"{row.balance:.2f}",
    }


@wallets.on("GET")
def read_wallet(code: str) -> ResponseReturnValue:
    wallet = find(g.key.school.wallets.all(), code=code)
    shown = {
        "code": wallet.code,
        "balance": f"{wallet.balance:.2f}",
        "ceiling": f"{wallet.ceiling:.2f}",
        "frozen": wallet.frozen,
        "recent": [show_audit(row) for row in wallet.audit.order_by("-id")[:3]],
    }
    return shown, {"Cache-Control": "no-store"}


@transfers.on("POST")
def create_transfer() -> ResponseReturnValue:
    idempotency_key = request.headers.get("Idempotency-Key", "")
    if not re.fullmatch(r"[A-Za-z0-9_-]{4,32}", idempotency_key):
        raise ApiError(400, "Send an Idempotency-Key of 4 to 32 letters, digits, hyphens or underscores.")
    wanted = validate(TRANSFER, payload().json())
    if wanted["payer"] == wanted["payee"]:
        raise whole("A wallet cannot pay itself.")
    transfer, replayed = ledger.pay(g.key, idempotency_key, **wanted)
    shown = {
        "id": transfer.pk,
        "payer": transfer.payer.code,
        "payee": transfer.payee.code,
        "amount": f"{transfer.amount:.2f}",
        "memo": transfer.memo,
        "audit": [show_audit(row) for row in transfer.audit.all()],
    }
    return shown, 201, {"Idempotency-Replayed": "true"} if replayed else {}
