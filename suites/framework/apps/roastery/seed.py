from roastery.models import Bean, Order

HISTORIES = [
    ("Harbour Kiosk", "huila", "12.50", ["draft"]),
    ("Night Owl", "huila", "8.00", ["draft", "confirmed"]),
    ("Café Brume", "sidamo", "3.25", ["draft", "confirmed", "roasted"]),
    ("Platform Nine", "sidamo", "20.00", ["draft", "confirmed", "roasted", "shipped"]),
    ("The Annex", "huila", "1.00", ["draft", "cancelled"]),
    ("Lido Bar", "sidamo", "6.00", ["draft"]),
]


def seed() -> None:
    beans = {slug: Bean.objects.create(slug=slug, stock=stock) for slug, stock in [("huila", "40.00"), ("sidamo", "4.75")]}
    for customer, bean, kilograms, statuses in HISTORIES:
        order = Order.objects.create(
            customer=customer, bean=beans[bean], kilograms=kilograms, status=statuses[-1], version=len(statuses)
        )
        previous = None
        for version, status in enumerate(statuses, start=1):
            order.events.create(version=version, kind="moved" if previous else "created", previous_status=previous, status=status)
            previous = status
