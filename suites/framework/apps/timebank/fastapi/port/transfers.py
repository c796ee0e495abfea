"""Moves hours between two accounts."""

from decimal import Decimal

from port.errors import ApiError, Invalid
from timebank.models import CEILING_HOURS, Account


def transfer(payer: Account, payee: Account, hours: Decimal) -> None:
    """Call this inside a transaction: a refusal can come after entries were written."""
    if payer == payee:
        raise Invalid({"to": ["Choose another account."]})
    locked = Account.objects.select_for_update().order_by("pk").in_bulk([payer.pk, payee.pk])
    memo = f"{payer.holder[:25]} to {payee.holder[:25]}"
    left = _post(locked[payer.pk], -hours, memo)
    if left < 0:
        raise ApiError(409, f"{payer.holder} is {-left} hours short.")
    if _post(locked[payee.pk], hours, memo) > CEILING_HOURS:
        raise ApiError(409, f"{payee.holder} would hold more than {CEILING_HOURS} hours.")


def _post(account: Account, hours: Decimal, memo: str) -> Decimal:
    if account.frozen:
        raise ApiError(409, f"{account.holder}'s account is frozen.")
    account.entries.create(hours=hours, memo=memo)
    account.refresh_from_db()
    return account.balance
