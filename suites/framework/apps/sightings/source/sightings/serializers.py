"""How a sighting is read and written."""

from rest_framework import serializers

from sightings.models import Sighting


class SightingSerializer(serializers.ModelSerializer):
    author = serializers.ReadOnlyField(source="author.handle")

    class Meta:
        model = Sighting
        fields = ["id", "author", "species", "count", "seen_on"]
