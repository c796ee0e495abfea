"""Access tokens and proposals."""

from typing import Self

from django.contrib.auth.models import User
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models


class AccessToken(models.Model):
    key = models.CharField(max_length=40, primary_key=True)
    user = models.ForeignKey(User, models.CASCADE)
    expires_at = models.DateTimeField()


class ProposalQuerySet(models.QuerySet):
    def approved(self) -> Self:
        return self.filter(approved_by__isnull=False)

    def visible_to(self, user: User) -> Self:
        """A draft is private to its owner, the staff and the committee."""
        if user.is_staff or user.has_perm("observatory.approve_proposal"):
            return self.all()
        return self.approved() | self.filter(owner=user)


class Proposal(models.Model):
    owner = models.ForeignKey(User, models.CASCADE, related_name="proposals")
    target = models.CharField(max_length=40)
    minutes = models.IntegerField(validators=[MinValueValidator(5), MaxValueValidator(480)])
    approved_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")

    objects = ProposalQuerySet.as_manager()

    class Meta:
        ordering = ["id"]
        permissions = [("approve_proposal", "Can approve proposal")]
