"""The observatory's endpoints."""

from django.db.models import QuerySet
from rest_framework.decorators import action
from rest_framework.permissions import AllowAny, BasePermission, IsAdminUser, IsAuthenticated
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView
from rest_framework.viewsets import ModelViewSet

from observatory.models import Proposal
from observatory.permissions import MayApprove, MayPropose, OwnsDraft
from observatory.serializers import ProposalSerializer

PERMISSION_BY_ACTION = {
    "schedule": AllowAny,
    "create": MayPropose,
    "update": OwnsDraft,
    "partial_update": OwnsDraft,
    "approve": MayApprove,
    "destroy": IsAdminUser,
}


class ProposalViewSet(ModelViewSet):
    serializer_class = ProposalSerializer

    def get_permissions(self) -> list[BasePermission]:
        return [PERMISSION_BY_ACTION.get(self.action, IsAuthenticated)()]

    def get_queryset(self) -> QuerySet[Proposal]:
        return Proposal.objects.visible_to(self.request.user)

    def perform_create(self, serializer: ProposalSerializer) -> None:
        serializer.save(owner=self.request.user)

    @action(detail=False)
    def schedule(self, request: Request) -> Response:
        return Response(list(Proposal.objects.approved().values("target", "minutes")))

    @action(detail=True, methods=["post"])
    def approve(self, request: Request, pk: str) -> Response:
        proposal = self.get_object()
        if proposal.approved_by:
            return Response({"detail": f"Already approved by {proposal.approved_by}."}, status=409)
        proposal.approved_by = request.user
        proposal.save()
        return Response(self.get_serializer(proposal).data)


class SignInView(APIView):
    """Describes or ends the sign-in that this request used, and no other."""

    def get(self, request: Request) -> Response:
        return Response({"username": request.user.username, "via": "token" if request.auth else "cookie"})

    def delete(self, request: Request) -> Response:
        if request.auth:
            request.auth.delete()
        else:
            request.session.delete()
        return Response(status=204)
