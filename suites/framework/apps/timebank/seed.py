"""Four accounts: an ordinary one, a small one, one near the ceiling and a frozen one. Signals write the rest."""

from decimal import Decimal

from timebank.models import Account


def seed() -> None:
    books = {
        "Odile": [("8.00", "Hedge trimming"), ("-1.50", "Bicycle repair"), ("3.50", "French lessons")],
        "Pascal": [("2.25", "Dog walking")],
        "Quentin": [("98.00", "A roof")],
        "Rosalind": [("4.00", "Baking")],
    }
    for holder, entries in books.items():
        account = Account.objects.create(holder=holder, frozen=holder == "Rosalind")
        for hours, memo in entries:
            account.entries.create(hours=Decimal(hours), memo=memo)
