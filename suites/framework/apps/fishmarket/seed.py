"""Twelve lots. Runs of equal times and equal prices are longer than a page."""

from fishmarket.models import Lot

LOTS = [
    ("bluefin tuna", "Oma", "212.40", "9800.00", "06T05:10"),
    ("yellowtail", "Himi", "10.50", "2401.00", "06T04:45"),
    ("sea bream", "Akashi", "2.25", "1800.00", "06T04:20"),
    ("skipjack tuna", "Yaizu", "4.00", "650.50", "06T03:30"),
    ("snow crab", "Echizen", "1.10", "12000.00", "05T23:50"),
    ("sea urchin", "Rishiri", "0.35", "30000.00", "05T23:50"),
    ("red sea squirt", "Onagawa", "6.00", "650.50", "05T23:50"),
    ("pacific saury", "Nemuro", "48.00", "650.50", "05T23:50"),
    ("鯖 mackerel", "Choshi", "31.75", "650.50", "05T23:50"),
    ("bigeye tuna", "Katsuura", "64.20", "1800.00", "05T08:59"),
    ("octopus", "Akashi", "3.30", "1800.00", "05T06:00"),
    ("flounder", "Oma", "1.90", "3150.25", "04T22:15"),
]


def seed() -> None:
    for species, harbour, kg, price, landed in LOTS:
        Lot.objects.create(species=species, harbour=harbour, kg=kg, yen_per_kg=price, landed_at=f"2023-02-{landed}+09:00")
