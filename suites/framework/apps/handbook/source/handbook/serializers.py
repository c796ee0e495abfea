from rest_framework import serializers

from handbook.models import Page, Revision


class PageSerializer(serializers.ModelSerializer):
    # Indentation and final newlines are part of a page.
    text = serializers.CharField(max_length=200, allow_blank=True, trim_whitespace=False)
    comment = serializers.CharField(max_length=40, allow_blank=True, required=False, write_only=True)

    class Meta:
        model = Page
        fields = ["slug", "title", "text", "revision", "comment"]
        read_only_fields = ["slug", "revision"]


class RevisionSerializer(serializers.ModelSerializer):
    class Meta:
        model = Revision
        fields = ["number", "title", "text", "comment"]
