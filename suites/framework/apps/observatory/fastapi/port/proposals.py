"""The proposal endpoints. A role is checked before the lookup, and ownership after it."""

from typing import Any

from fastapi import Request
from observatory.models import Proposal
from port import fields
from port.access import SignedIn, signed_in, signed_in_unless_reading
from port.errors import ApiError, find
from port.schema import Field, Values, validate
from port.web import Body, Resource

collection = Resource("/api/proposals/", signed_in)
schedule = Resource("/api/proposals/schedule/", signed_in_unless_reading)
item = Resource("/api/proposals/{pk}/", signed_in)
approval = Resource("/api/proposals/{pk}/approve/", signed_in)

SCHEMA = {"target": Field(fields.text(40)), "minutes": Field(fields.integer(5, 480))}


def demand(allowed: bool, message: str = "You do not have permission to perform this action.") -> None:
    if not allowed:
        raise ApiError(403, message)


def show(proposal: Proposal) -> Values:
    return {
        "id": proposal.pk,
        "owner": proposal.owner.username,
        "target": proposal.target,
        "minutes": proposal.minutes,
        "approved_by": proposal.approved_by and proposal.approved_by.username,
    }


def save(proposal: Proposal, data: Any, *, partial: bool = False) -> Proposal:
    for name, value in validate(SCHEMA, data, partial=partial).items():
        setattr(proposal, name, value)
    proposal.save()
    return proposal


@collection.on("GET")
def list_proposals(caller: SignedIn) -> list[Values]:
    return [show(proposal) for proposal in Proposal.objects.visible_to(caller.user)]


@collection.on("POST", status=201)
def propose(caller: SignedIn, body: Body) -> Values:
    demand(caller.user.has_perm("observatory.add_proposal"), "Only observers may propose.")
    return show(save(Proposal(owner=caller.user), body.json()))


@schedule.on("GET")
def read_schedule() -> list[Values]:
    return list(Proposal.objects.approved().values("target", "minutes"))


@item.on("GET")
def read_proposal(pk: str, caller: SignedIn) -> Values:
    return show(find(Proposal.objects.visible_to(caller.user), pk=pk))


@item.on("PUT", "PATCH")
def change_proposal(pk: str, caller: SignedIn, body: Body, request: Request) -> Values:
    proposal = find(Proposal.objects.visible_to(caller.user), pk=pk)
    owns_draft = proposal.owner == caller.user and proposal.approved_by is None
    demand(owns_draft, "Only the owner may change a proposal, and only until it is approved.")
    return show(save(proposal, body.json(), partial=request.method == "PATCH"))


@item.on("DELETE", status=204)
def delete_proposal(pk: str, caller: SignedIn) -> None:
    demand(caller.user.is_staff)
    find(Proposal.objects.all(), pk=pk).delete()


@approval.on("POST")
def approve(pk: str, caller: SignedIn) -> Values:
    rule = "Approval takes a committee member who is not the owner."
    demand(caller.user.has_perm("observatory.approve_proposal"), rule)
    proposal = find(Proposal.objects.all(), pk=pk)
    demand(proposal.owner != caller.user, rule)
    if proposal.approved_by:
        raise ApiError(409, f"Already approved by {proposal.approved_by}.")
    proposal.approved_by = caller.user
    proposal.save()
    return show(proposal)
