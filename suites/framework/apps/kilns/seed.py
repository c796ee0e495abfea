"""Three kilns, whose order by name is not their order by id."""

from kilns.models import Kiln


def seed() -> None:
    Kiln.objects.create(name="Salamander", fuel="gas", peak_celsius=1340, litres="410.0", inspected_on="2021-03-09")
    Kiln.objects.create(name="Biscuit", peak_celsius=1100, litres="62.5", notes="First firings only.")
    Kiln.objects.create(name="Old Dragon", fuel="wood", peak_celsius=1380, litres="2200.0", in_service=False)
