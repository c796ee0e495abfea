"""Replaces everything below a trek. The caller's transaction undoes a write that is refused part-way."""

from typing import Any

from django.db import IntegrityError
from rest_framework.exceptions import APIException, ValidationError

from treks.models import ASCENT_LIMIT_METRES, Stage, Trek

type Values = dict[str, Any]


class Clash(APIException):
    status_code = 409


def replace_stages(trek: Trek, stages: list[Values]) -> None:
    trek.stages.all().delete()
    for index, values in enumerate(stages):
        # PATCH makes nested fields optional too, so a stage may lack its day or its waypoints.
        day = values.get("day", index + 1)
        try:
            stage = trek.stages.create(day=day, km=values.get("km"))
        except IntegrityError:
            raise Clash({"detail": f"Day {day} has two stages.", "stage": index}) from None
        add_waypoints(stage, index, values.get("waypoints", []))


def add_waypoints(stage: Stage, stage_index: int, waypoints: list[Values]) -> None:
    ascent, previous = 0, None
    for index, values in enumerate(waypoints):
        if not {"name", "metres"} <= values.keys():
            raise ValidationError({"stages": {stage_index: {"waypoints": {index: ["Give a name and a height."]}}}})
        try:
            waypoint = stage.waypoints.create(position=index + 1, **values)
        except IntegrityError:
            raise Clash({"detail": f"{values['name']} is visited twice.", "stage": stage_index, "waypoint": index}) from None
        if previous:
            ascent += max(waypoint.metres - previous.metres, 0)
        if ascent > ASCENT_LIMIT_METRES[stage.trek.grade]:
            raise ValidationError(f"Day {stage.day} has climbed {ascent} m by {waypoint.name}, too much for this grade.")
        previous = waypoint
