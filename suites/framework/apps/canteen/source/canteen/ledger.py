from decimal import Decimal

from django.db import transaction
from django.shortcuts import get_object_or_404
from rest_framework.exceptions import APIException

from canteen.models import ApiKey, School, Transfer, Wallet


class KeyReused(APIException):
    status_code = 409
    default_detail = "This Idempotency-Key belongs to a different transfer."


class Declined(APIException):
    status_code = 422


def book(transfer: Transfer, wallet: Wallet, change: Decimal, actor: str) -> None:
    if wallet.frozen:
        raise Declined(f"Wallet {wallet.code} is frozen.")
    wallet.balance += change
    if wallet.balance < 0:
        raise Declined(f"Wallet {wallet.code} is short of {-wallet.balance}.")
    if wallet.balance > wallet.ceiling:
        raise Declined(f"Wallet {wallet.code} may hold at most {wallet.ceiling}.")
    wallet.save()
    transfer.audit.create(wallet=wallet, actor=actor, change=change, balance=wallet.balance)


@transaction.atomic
def pay(key: ApiKey, idempotency_key: str, payer: str, payee: str, amount: Decimal, memo: str) -> tuple[Transfer, bool]:
    """Returns the transfer, and whether it had been made before. A declined transfer does not use up its key."""
    school = School.objects.select_for_update().get(pk=key.school_id)
    if earlier := school.transfers.filter(idempotency_key=idempotency_key).first():
        if (earlier.payer.code, earlier.payee.code, earlier.amount, earlier.memo) != (payer, payee, amount, memo):
            raise KeyReused
        return earlier, True
    transfer = school.transfers.create(
        idempotency_key=idempotency_key,
        payer=get_object_or_404(school.wallets, code=payer),
        payee=get_object_or_404(school.wallets, code=payee),
        amount=amount,
        memo=memo,
    )
    book(transfer, transfer.payer, -amount, key.label)
    book(transfer, transfer.payee, amount, key.label)
    return transfer, False
