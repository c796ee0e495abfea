"""Members, their tokens and their sightings."""

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models


class Member(models.Model):
    handle = models.CharField(max_length=20, unique=True)
    is_active = models.BooleanField(default=True)

    # Permission classes ask this of whoever signed in.
    is_authenticated = True


class MemberToken(models.Model):
    key = models.CharField(max_length=40, primary_key=True)
    user = models.ForeignKey(Member, models.CASCADE, related_name="tokens")


class Sighting(models.Model):
    author = models.ForeignKey(Member, models.CASCADE, related_name="sightings")
    species = models.CharField(max_length=40)
    count = models.IntegerField(default=1, validators=[MinValueValidator(1), MaxValueValidator(5000)])
    seen_on = models.DateField()

    class Meta:
        ordering = ["-seen_on", "id"]
