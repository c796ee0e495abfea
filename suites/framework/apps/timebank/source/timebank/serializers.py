"""How the ledger's rows are read and written."""

from decimal import Decimal

from rest_framework import serializers

from timebank.models import Account, AuditLine, Entry


class AccountSerializer(serializers.ModelSerializer):
    class Meta:
        model = Account
        fields = ["id", "holder", "frozen", "balance"]


class EntrySerializer(serializers.ModelSerializer):
    class Meta:
        model = Entry
        fields = ["id", "account", "hours", "memo"]

    def validate_account(self, account: Account) -> Account:
        if account.frozen:
            raise serializers.ValidationError("This account is frozen.")
        return account

    def validate_hours(self, hours: Decimal) -> Decimal:
        if not hours:
            raise serializers.ValidationError("An entry cannot be for no time.")
        return hours


class AuditLineSerializer(serializers.ModelSerializer):
    class Meta:
        model = AuditLine
        fields = ["id", "event", "account_ref", "entry_ref", "balance"]


class TransferSerializer(serializers.Serializer):
    to = serializers.PrimaryKeyRelatedField(queryset=Account.objects.all())
    hours = serializers.DecimalField(max_digits=5, decimal_places=2, min_value=Decimal("0.25"))
