"""What each action on a proposal demands."""

from rest_framework.permissions import IsAuthenticated
from rest_framework.request import Request
from rest_framework.views import APIView

from observatory.models import Proposal


class MayPropose(IsAuthenticated):
    message = "Only observers may propose."

    def has_permission(self, request: Request, view: APIView) -> bool:
        return super().has_permission(request, view) and request.user.has_perm("observatory.add_proposal")


class OwnsDraft(IsAuthenticated):
    message = "Only the owner may change a proposal, and only until it is approved."

    def has_object_permission(self, request: Request, view: APIView, proposal: Proposal) -> bool:
        return proposal.owner == request.user and proposal.approved_by is None


class MayApprove(IsAuthenticated):
    message = "Approval takes a committee member who is not the owner."

    def has_permission(self, request: Request, view: APIView) -> bool:
        return super().has_permission(request, view) and request.user.has_perm("observatory.approve_proposal")

    def has_object_permission(self, request: Request, view: APIView, proposal: Proposal) -> bool:
        return proposal.owner != request.user
