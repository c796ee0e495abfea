from django.db import models


class Status(models.TextChoices):
    DRAFT = "draft"
    CONFIRMED = "confirmed"
    ROASTED = "roasted"
    SHIPPED = "shipped"
    CANCELLED = "cancelled"


class Bean(models.Model):
    slug = models.SlugField(unique=True)
    stock = models.DecimalField(max_digits=7, decimal_places=2, help_text="Kilograms that no order has reserved.")


class Order(models.Model):
    customer = models.CharField(max_length=40)
    bean = models.ForeignKey(Bean, on_delete=models.PROTECT)
    kilograms = models.DecimalField(max_digits=5, decimal_places=2)
    status = models.CharField(max_length=10, choices=Status, default=Status.DRAFT)
    version = models.PositiveIntegerField(default=1)

    class Meta:
        ordering = ["id"]


class Event(models.Model):
    """What made one version of an order."""

    order = models.ForeignKey(Order, on_delete=models.CASCADE, related_name="events")
    version = models.PositiveIntegerField()
    kind = models.CharField(max_length=10)
    previous_status = models.CharField(max_length=10, null=True)
    status = models.CharField(max_length=10)
    note = models.CharField(max_length=60, default="")

    class Meta:
        ordering = ["version"]
        constraints = [models.UniqueConstraint(fields=["order", "version"], name="one_event_for_each_version")]
