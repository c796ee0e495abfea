"""Writes a trek and everything below it, all or nothing."""

from django.db import IntegrityError, transaction
from port.errors import ApiError, Invalid
from port.schema import Values
from treks.models import ASCENT_LIMIT_METRES, Stage, Trek


@transaction.atomic
def save(trek: Trek, values: Values) -> Trek:
    stages = values.pop("stages", None)
    for name, value in values.items():
        setattr(trek, name, value)
    trek.save()
    if stages is not None:
        trek.stages.all().delete()
        for index, stage in enumerate(stages):
            _add_stage(trek, index, stage)
    return trek


def _add_stage(trek: Trek, index: int, values: Values) -> None:
    day = values.get("day", index + 1)
    try:
        stage = trek.stages.create(day=day, km=values.get("km"))
    except IntegrityError:
        raise _clash(f"Day {day} has two stages.", stage=index) from None
    _add_waypoints(stage, index, values.get("waypoints", []))


def _add_waypoints(stage: Stage, stage_index: int, waypoints: list[Values]) -> None:
    ascent = 0
    for index, values in enumerate(waypoints):
        if not {"name", "metres"} <= values.keys():
            raise Invalid({"stages": {stage_index: {"waypoints": {index: ["Give a name and a height."]}}}})
        try:
            stage.waypoints.create(position=index + 1, **values)
        except IntegrityError:
            raise _clash(f"{values['name']} is visited twice.", stage=stage_index, waypoint=index) from None
        if index:
            ascent += max(values["metres"] - waypoints[index - 1]["metres"], 0)
        if ascent > ASCENT_LIMIT_METRES[stage.trek.grade]:
            raise Invalid(f"Day {stage.day} has climbed {ascent} m by {values['name']}, too much for this grade.")


def _clash(message: str, **indexes: int) -> ApiError:
    # The source's error bodies hold only strings, even for numbers.
    return ApiError(409, {"detail": message} | {level: str(index) for level, index in indexes.items()})
