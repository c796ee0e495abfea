"""How a proposal is read and written."""

from rest_framework import serializers

from observatory.models import Proposal


class ProposalSerializer(serializers.ModelSerializer):
    owner = serializers.StringRelatedField()
    approved_by = serializers.StringRelatedField()

    class Meta:
        model = Proposal
        fields = ["id", "owner", "target", "minutes", "approved_by"]
