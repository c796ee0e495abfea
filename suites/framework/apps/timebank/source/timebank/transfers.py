"""Moves hours between two accounts, all or nothing."""

from decimal import Decimal

from django.db import transaction
from rest_framework.exceptions import APIException, ValidationError

from timebank.models import CEILING_HOURS, Account


class Refused(APIException):
    status_code = 409


@transaction.atomic
def transfer(payer: Account, payee: Account, hours: Decimal) -> None:
    if payer == payee:
        raise ValidationError({"to": ["Choose another account."]})
    # Locked in the order of their ids, so that opposite transfers cannot deadlock.
    locked = Account.objects.select_for_update().order_by("pk").in_bulk([payer.pk, payee.pk])
    for account, change in [(locked[payer.pk], -hours), (locked[payee.pk], hours)]:
        if account.frozen:
            raise Refused(f"{account.holder}'s account is frozen.")
        account.entries.create(hours=change, memo=f"{payer.holder[:25]} to {payee.holder[:25]}")
        account.refresh_from_db()
        if change < 0 and account.balance < 0:
            raise Refused(f"{account.holder} is {-account.balance} hours short.")
        if change > 0 and account.balance > CEILING_HOURS:
            raise Refused(f"{account.holder} would hold more than {CEILING_HOURS} hours.")
