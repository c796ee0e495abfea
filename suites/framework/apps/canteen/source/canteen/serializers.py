from decimal import Decimal
from typing import Any

from rest_framework import serializers

from canteen.models import AuditRow, Transfer, Wallet


class AuditSerializer(serializers.ModelSerializer):
    wallet = serializers.CharField(source="wallet.code")

    class Meta:
        model = AuditRow
        fields = ["transfer", "wallet", "actor", "change", "balance"]


class WalletSerializer(serializers.ModelSerializer):
    recent = serializers.SerializerMethodField()

    class Meta:
        model = Wallet
        fields = ["code", "balance", "ceiling", "frozen", "recent"]

    def get_recent(self, wallet: Wallet) -> list[dict[str, Any]]:
        return AuditSerializer(wallet.audit.order_by("-id")[:3], many=True).data


class TransferSerializer(serializers.ModelSerializer):
    payer = serializers.CharField(source="payer.code")
    payee = serializers.CharField(source="payee.code")
    audit = AuditSerializer(many=True)

    class Meta:
        model = Transfer
        fields = ["id", "payer", "payee", "amount", "memo", "audit"]


class TransferRequestSerializer(serializers.Serializer):
    payer = serializers.CharField(max_length=20)
    payee = serializers.CharField(max_length=20)
    amount = serializers.DecimalField(max_digits=6, decimal_places=2, min_value=Decimal("0.01"))
    memo = serializers.CharField(max_length=40, allow_blank=True, default="")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if attrs["payer"] == attrs["payee"]:
            raise serializers.ValidationError("A wallet cannot pay itself.")
        return attrs
