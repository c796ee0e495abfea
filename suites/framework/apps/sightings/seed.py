"""Two active members and a lapsed one, each with sightings."""

from sightings.models import Member


def seed() -> None:
    maren = Member.objects.create(handle="maren")
    tobias = Member.objects.create(handle="tobias")
    lapsed = Member.objects.create(handle="ives", is_active=False)
    for member, key in [(maren, "maren-phone"), (maren, "maren-laptop"), (tobias, "tobias-phone"), (lapsed, "ives-phone")]:
        member.tokens.create(key=key)
    maren.sightings.create(species="Curlew", count=14, seen_on="2022-10-02")
    tobias.sightings.create(species="Bittern", seen_on="2023-01-15")
    maren.sightings.create(species="Knot", count=900, seen_on="2023-01-15")
    lapsed.sightings.create(species="Hoopoe", seen_on="2019-04-28")
