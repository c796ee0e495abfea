from orchard.models import Plot

PLOTS = [
    ("Mill Field", "Cox", "2.00"),
    ("Brook Side", "Russet", "0.75"),
    ("Top Acre", "Cox", "4.00"),
    ("Nursery", "Pippin", "0.50"),
    ("Frost Hollow", "Bramley", "1.25"),
]
# Mill Field and Top Acre tie on saleable weight, Nursery has no picking, and Frost Hollow has only rejects.
PICKINGS = [
    ("Mill Field", "2024-08-31", "table", "120.50"),
    ("Mill Field", "2024-09-01", "juice", "80.00"),
    ("Mill Field", "2024-09-30", "reject", "14.25"),
    ("Brook Side", "2024-09-12", "table", "60.10"),
    ("Brook Side", "2024-09-12", "table", "60.10"),
    ("Brook Side", "2024-10-01", "juice", "33.35"),
    ("Brook Side", "2024-10-19", "reject", "5.00"),
    ("Top Acre", "2023-09-20", "table", "100.00"),
    ("Top Acre", "2024-10-01", "juice", "100.50"),
    ("Frost Hollow", "2024-09-15", "reject", "41.00"),
]


def seed() -> None:
    plots = {name: Plot.objects.create(name=name, variety=variety, hectares=hectares) for name, variety, hectares in PLOTS}
    for plot, picked_on, grade, kilograms in PICKINGS:
        plots[plot].pickings.create(picked_on=picked_on, grade=grade, kilograms=kilograms)
