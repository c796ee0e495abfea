"""How a sighting is read and written."""

from typing import Any

from port import fields
from port.schema import Field, Values, validate
from sightings.models import Sighting

SCHEMA = {
    "species": Field(fields.text(40)),
    "count": Field(fields.integer(1, 5000), required=False),
    "seen_on": Field(fields.day),
}


def show(sighting: Sighting) -> Values:
    return {"id": sighting.pk, "author": sighting.author.handle} | {name: getattr(sighting, name) for name in SCHEMA}


def save(sighting: Sighting, data: Any, *, partial: bool = False) -> Sighting:
    for name, value in validate(SCHEMA, data, partial=partial).items():
        setattr(sighting, name, value)
    sighting.save()
    return sighting
