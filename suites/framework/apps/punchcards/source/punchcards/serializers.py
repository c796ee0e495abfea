import hashlib
from typing import Any

from django.core.files.uploadedfile import UploadedFile
from rest_framework import serializers

from punchcards.models import Card

MAX_BYTES = 32
EXTENSIONS = (".bin", ".card", ".txt")


class CardSerializer(serializers.ModelSerializer):
    scan = serializers.FileField(max_length=40, use_url=False)

    class Meta:
        model = Card
        fields = ["id", "code", "title", "scan", "filename", "content_type", "size", "sha256"]
        read_only_fields = ["filename", "content_type", "size", "sha256"]

    def validate_scan(self, scan: UploadedFile) -> UploadedFile:
        problems = []
        if scan.size > MAX_BYTES:
            problems.append(f"A card holds at most {MAX_BYTES} bytes, not {scan.size}.")
        if not scan.name.lower().endswith(EXTENSIONS):
            problems.append(f"The name must end in one of: {', '.join(EXTENSIONS)}.")
        if problems:
            raise serializers.ValidationError(problems)
        return scan

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if scan := attrs.get("scan"):
            attrs.update(
                filename=scan.name,
                content_type=scan.content_type,
                size=scan.size,
                sha256=hashlib.sha256(scan.read()).hexdigest(),
            )
        return attrs


class CardChangeSerializer(CardSerializer):
    # The code names the card's folder, so it never changes.
    code = serializers.ReadOnlyField()

    def update(self, instance: Card, validated_data: dict[str, Any]) -> Card:
        if "scan" in validated_data:
            instance.scan.delete(save=False)
        return super().update(instance, validated_data)
