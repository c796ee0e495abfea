"""How an alias is read and written."""

from rest_framework import serializers

from mailroom.models import Alias


class AliasSerializer(serializers.ModelSerializer):
    class Meta:
        model = Alias
        fields = ["id", "address", "mailbox", "enabled"]


class LegacyAliasSerializer(serializers.ModelSerializer):
    """The first version has its own name for the mailbox, and knows nothing of disabling."""

    to = serializers.CharField(source="mailbox", max_length=20)

    class Meta:
        model = Alias
        fields = ["address", "to"]
