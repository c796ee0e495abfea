"""One user for each role, each with a token and a session, and proposals in both states."""

from django.contrib.auth import BACKEND_SESSION_KEY, HASH_SESSION_KEY, SESSION_KEY
from django.contrib.auth.models import Group, Permission, User
from django.contrib.sessions.backends.db import SessionStore
from django.contrib.sessions.models import Session
from django.core.signing import TimestampSigner
from observatory.models import AccessToken

PAST, FUTURE = "2001-01-01T00:00:00Z", "2999-01-01T00:00:00Z"


class TimelessSigner(TimestampSigner):
    """Django signs a session with the time, which would make every seeded database different."""

    def timestamp(self) -> str:
        return "0"


def add_session(key: str, user: User, expires: str = FUTURE) -> None:
    data = {
        SESSION_KEY: str(user.pk),
        BACKEND_SESSION_KEY: "django.contrib.auth.backends.ModelBackend",
        HASH_SESSION_KEY: user.get_session_auth_hash(),
    }
    signed = TimelessSigner(salt=SessionStore().key_salt).sign_object(data)
    Session.objects.create(session_key=key, session_data=signed, expire_date=expires)


def add_user(name: str, *groups: Group, **flags: bool) -> User:
    user = User.objects.create(username=name, password=f"!{name}", date_joined=PAST, **flags)
    for group in groups:
        user.groups.add(group)
    AccessToken.objects.create(key=f"{name}-token", user=user, expires_at=FUTURE)
    add_session(f"{name}-session", user)
    return user


def add_group(name: str, permission: str) -> Group:
    group = Group.objects.create(name=name)
    group.permissions.add(Permission.objects.get(codename=permission))
    return group


def seed() -> None:
    observers, committee = add_group("observers", "add_proposal"), add_group("committee", "approve_proposal")
    vera, tycho = add_user("vera", observers), add_user("tycho", observers)
    chair = add_user("chair", observers, committee)
    add_user("keeper", is_staff=True)
    add_user("guest")
    add_user("retired", observers, is_active=False)
    AccessToken.objects.create(key="vera-expired", user=vera, expires_at=PAST)
    add_session("vera-expired", vera, PAST)
    # Signed for a password that has since been changed.
    add_session("vera-outdated", User(pk=vera.pk, password="!earlier"))
    vera.proposals.create(target="Andromeda's rim", minutes=240)
    vera.proposals.create(target="Crab nebula", minutes=45, approved_by=chair)
    tycho.proposals.create(target="Cassiopeia A", minutes=90)
    chair.proposals.create(target="Albireo", minutes=15)
