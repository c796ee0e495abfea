"""How a trek is shown and parsed, with all three levels."""

from decimal import Decimal
from typing import Any

from port import fields
from port.schema import Field, Values, many, validate
from treks.models import ASCENT_LIMIT_METRES, Stage, Trek


def show(trek: Trek) -> Values:
    return {"id": trek.pk, "name": trek.name, "grade": trek.grade, "stages": [_show_stage(stage) for stage in trek.stages.all()]}


def _show_stage(stage: Stage) -> Values:
    return {
        "id": stage.pk,
        "day": stage.day,
        "km": None if stage.km is None else f"{stage.km:.2f}",
        "waypoints": list(stage.waypoints.values("id", "position", "name", "metres", "has_water")),
    }


def parse(trek: Trek, data: Any, *, partial: bool = False) -> Values:
    """`partial` reaches every level."""
    waypoint = {
        "name": Field(fields.text(30)),
        "metres": Field(fields.integer(-400, 8848)),
        "has_water": Field(fields.boolean, required=False),
    }
    stage = {
        "day": Field(fields.integer(1, 30)),
        "km": Field(_distance, required=False, nullable=True),
        "waypoints": Field(many(lambda raw: validate(waypoint, raw, partial=partial), max_length=5)),
    }
    schema = {
        "name": Field(fields.text(40, fields.unique(Trek, "name", trek))),
        "grade": Field(fields.choice(ASCENT_LIMIT_METRES), required=False),
        "stages": Field(many(lambda raw: validate(stage, raw, partial=partial), empty=False)),
    }
    return validate(schema, data, partial=partial)


def _distance(raw: Any) -> Decimal | None:
    """Blank counts as unknown."""
    return fields.decimal(4, 2)(raw) if str(raw).strip() else None
