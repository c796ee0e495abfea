import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="School",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=40)),
            ],
        ),
        migrations.CreateModel(
            name="ApiKey",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("label", models.CharField(max_length=20)),
                ("sha256", models.CharField(max_length=64, unique=True)),
                ("may_transfer", models.BooleanField(default=True)),
                ("revoked", models.BooleanField(default=False)),
                ("school", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="canteen.school")),
            ],
        ),
        migrations.CreateModel(
            name="Wallet",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("code", models.SlugField(max_length=20)),
                ("balance", models.DecimalField(decimal_places=2, max_digits=8)),
                ("ceiling", models.DecimalField(decimal_places=2, default=200, max_digits=8)),
                ("frozen", models.BooleanField(default=False)),
                (
                    "school",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="wallets", to="canteen.school"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Transfer",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("idempotency_key", models.CharField(max_length=32)),
                ("amount", models.DecimalField(decimal_places=2, max_digits=6)),
                ("memo", models.CharField(max_length=40)),
                (
                    "school",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="transfers", to="canteen.school"),
                ),
                ("payee", models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name="+", to="canteen.wallet")),
                ("payer", models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name="+", to="canteen.wallet")),
            ],
        ),
        migrations.CreateModel(
            name="AuditRow",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("actor", models.CharField(max_length=20)),
                ("change", models.DecimalField(decimal_places=2, max_digits=8)),
                ("balance", models.DecimalField(decimal_places=2, max_digits=8)),
                (
                    "transfer",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="audit", to="canteen.transfer"),
                ),
                (
                    "wallet",
                    models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name="audit", to="canteen.wallet"),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.AddConstraint(
            model_name="wallet",
            constraint=models.UniqueConstraint(fields=("school", "code"), name="wallet_code_within_school"),
        ),
        migrations.AddConstraint(
            model_name="transfer",
            constraint=models.UniqueConstraint(fields=("school", "idempotency_key"), name="idempotency_key_within_school"),
        ),
    ]
