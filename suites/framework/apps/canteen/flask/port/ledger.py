"""Moving money between two wallets of a school, at most once for each idempotency key."""

from decimal import Decimal

from canteen.models import ApiKey, School, Transfer, Wallet
from django.db import transaction
from port.errors import ApiError, find


def book(transfer: Transfer, wallet: Wallet, change: Decimal, actor: str) -> None:
    if wallet.frozen:
        raise ApiError(422, f"Wallet {wallet.code} is frozen.")
    wallet.balance += change
    if wallet.balance < 0:
        raise ApiError(422, f"Wallet {wallet.code} is short of {-wallet.balance}.")
    if wallet.balance > wallet.ceiling:
        raise ApiError(422, f"Wallet {wallet.code} may hold at most {wallet.ceiling}.")
    wallet.save()
    transfer.audit.create(wallet=wallet, actor=actor, change=change, balance=wallet.balance)


@transaction.atomic
def pay(key: ApiKey, idempotency_key: str, payer: str, payee: str, amount: Decimal, memo: str = "") -> tuple[Transfer, bool]:
    """Returns the transfer, and whether it had been made before. A declined transfer does not use up its key."""
    school = School.objects.select_for_update().get(pk=key.school_id)
    if earlier := school.transfers.filter(idempotency_key=idempotency_key).first():
        if (earlier.payer.code, earlier.payee.code, earlier.amount, earlier.memo) != (payer, payee, amount, memo):
            raise ApiError(409, "This Idempotency-Key belongs to a different transfer.")
        return earlier, True
    transfer = school.transfers.create(
        idempotency_key=idempotency_key,
        payer=find(school.wallets.all(), code=payer),
        payee=find(school.wallets.all(), code=payee),
        amount=amount,
        memo=memo,
    )
    book(transfer, transfer.payer, -amount, key.label)
    book(transfer, transfer.payee, amount, key.label)
    return transfer, False
