from punchcards.models import Card


def seed() -> None:
    Card.objects.create(code="willow", title="Willow border")
    Card.objects.create(code="damask", title="Damask ground")
