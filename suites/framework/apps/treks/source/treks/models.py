"""Treks, their stages, and the stages' waypoints."""

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models

# The most that a party may climb in one stage.
ASCENT_LIMIT_METRES = {"easy": 600, "hard": 1500}


class Trek(models.Model):
    name = models.CharField(max_length=40, unique=True)
    grade = models.CharField(max_length=4, choices=[(name, name) for name in ASCENT_LIMIT_METRES], default="easy")

    class Meta:
        ordering = ["id"]


class Stage(models.Model):
    trek = models.ForeignKey(Trek, models.CASCADE, related_name="stages")
    day = models.IntegerField(validators=[MinValueValidator(1), MaxValueValidator(30)])
    km = models.DecimalField(max_digits=4, decimal_places=2, null=True)

    class Meta:
        ordering = ["day"]
        constraints = [models.UniqueConstraint(fields=["trek", "day"], name="one_stage_a_day")]


class Waypoint(models.Model):
    stage = models.ForeignKey(Stage, models.CASCADE, related_name="waypoints")
    position = models.IntegerField(editable=False)
    name = models.CharField(max_length=30)
    metres = models.IntegerField(validators=[MinValueValidator(-400), MaxValueValidator(8848)])
    has_water = models.BooleanField(default=False)

    class Meta:
        ordering = ["position"]
        constraints = [models.UniqueConstraint(fields=["stage", "name"], name="no_loops_in_a_stage")]
