from django.db import models


class Dome(models.Model):
    slug = models.SlugField(unique=True)
    zone = models.CharField(max_length=40, help_text="The IANA time zone in which the dome stands.")
    seats = models.PositiveSmallIntegerField()


class Booking(models.Model):
    """Seats from `starts_at` up to, but not including, `ends_at`."""

    dome = models.ForeignKey(Dome, on_delete=models.CASCADE, related_name="bookings")
    guest = models.CharField(max_length=40)
    zone = models.CharField(max_length=40, help_text="The time zone in which the guest gave the start.")
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField()
    seats = models.PositiveSmallIntegerField()
    cancelled = models.BooleanField(default=False)
    cancel_reason = models.CharField(max_length=40, default="")
