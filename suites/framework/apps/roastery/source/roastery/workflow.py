"""The life of an order. Callers hold a transaction and the order's lock."""

from typing import Any

from rest_framework.exceptions import APIException

from roastery.models import Bean, Order, Status

NEXT: dict[str, list[str]] = {
    Status.DRAFT: [Status.CONFIRMED, Status.CANCELLED],
    Status.CONFIRMED: [Status.DRAFT, Status.ROASTED, Status.CANCELLED],
    Status.ROASTED: [Status.SHIPPED, Status.CANCELLED],
    Status.SHIPPED: [],
    Status.CANCELLED: [],
}


class Refusal(APIException):
    def __init__(self, status_code: int, code: str, **facts: Any) -> None:
        # Set directly, because the base class would turn numbers into strings.
        self.detail = {"code": code, **facts}
        self.status_code = status_code


def check_version(order: Order, version: int) -> None:
    if version != order.version:
        raise Refusal(409, "stale_version", current_version=order.version, current_status=order.status)


def record(order: Order, kind: str, previous_status: str | None, note: str = "") -> None:
    order.events.create(version=order.version, kind=kind, previous_status=previous_status, status=order.status, note=note)


def edit(order: Order, version: int, **values: Any) -> None:
    check_version(order, version)
    if not NEXT[order.status]:
        raise Refusal(422, "order_closed", status=order.status)
    changed = sorted(name for name, value in values.items() if getattr(order, name) != value)
    if "kilograms" in changed and order.status != Status.DRAFT:
        raise Refusal(422, "weight_fixed", status=order.status)
    if not changed:
        return
    for name in changed:
        setattr(order, name, values[name])
    order.version += 1
    order.save()
    record(order, "edited", order.status, ", ".join(changed))


def move(order: Order, version: int, to: str, note: str) -> None:
    check_version(order, version)
    previous = order.status
    if to not in NEXT[previous]:
        raise Refusal(422, "illegal_transition", status=previous, requested=to, allowed=NEXT[previous])
    order.status = to
    order.version += 1
    order.save()
    record(order, "moved", previous, note)

    bean = Bean.objects.select_for_update().get(pk=order.bean_id)
    if to == Status.CONFIRMED:
        if bean.stock < order.kilograms:
            raise Refusal(422, "out_of_stock", missing=str(order.kilograms - bean.stock))
        bean.stock -= order.kilograms
    elif previous == Status.CONFIRMED and to != Status.ROASTED:
        # Only beans that are still green can go back on the shelf.
        bean.stock += order.kilograms
    bean.save()
