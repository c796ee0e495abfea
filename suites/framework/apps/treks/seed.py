"""A hard trek of two stages and an easy one of one."""

from treks.models import Trek


def add_stage(trek: Trek, day: int, km: str, *waypoints: tuple[str, int, bool]) -> None:
    stage = trek.stages.create(day=day, km=km)
    for position, (name, metres, has_water) in enumerate(waypoints, 1):
        stage.waypoints.create(position=position, name=name, metres=metres, has_water=has_water)


def seed() -> None:
    ridge = Trek.objects.create(name="Raven ridge", grade="hard")
    add_stage(ridge, 1, "14.50", ("Sawmill", 820, True), ("Larch hut", 1760, True), ("Windy col", 2140, False))
    add_stage(ridge, 2, "9.00", ("Windy col", 2140, False), ("Black tarn", 1900, True))
    add_stage(Trek.objects.create(name="Lake round"), 1, "11.25", ("Jetty", 430, True), ("Chapel", 610, False))
