"""How a trek is read and written, with all three levels."""

from django.db import transaction
from rest_framework import serializers

from treks.graph import Values, replace_stages
from treks.models import Stage, Trek, Waypoint


class WaypointSerializer(serializers.ModelSerializer):
    class Meta:
        model = Waypoint
        fields = ["id", "position", "name", "metres", "has_water"]


class StageSerializer(serializers.ModelSerializer):
    waypoints = WaypointSerializer(many=True, max_length=5)

    class Meta:
        model = Stage
        fields = ["id", "day", "km", "waypoints"]


class TrekSerializer(serializers.ModelSerializer):
    stages = StageSerializer(many=True, allow_empty=False)

    class Meta:
        model = Trek
        fields = ["id", "name", "grade", "stages"]

    @transaction.atomic
    def create(self, values: Values) -> Trek:
        stages = values.pop("stages")
        trek = super().create(values)
        replace_stages(trek, stages)
        return trek

    @transaction.atomic
    def update(self, trek: Trek, values: Values) -> Trek:
        stages = values.pop("stages", None)
        super().update(trek, values)
        if stages is not None:
            replace_stages(trek, stages)
        return trek
