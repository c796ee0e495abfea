from django.db import models


class Grade(models.TextChoices):
    TABLE = "table"
    JUICE = "juice"
    REJECT = "reject"


class Plot(models.Model):
    name = models.CharField(max_length=40, unique=True)
    variety = models.CharField(max_length=20)
    hectares = models.DecimalField(max_digits=5, decimal_places=2)


class Picking(models.Model):
    plot = models.ForeignKey(Plot, on_delete=models.CASCADE, related_name="pickings")
    picked_on = models.DateField()
    grade = models.CharField(max_length=6, choices=Grade)
    kilograms = models.DecimalField(max_digits=7, decimal_places=2)
