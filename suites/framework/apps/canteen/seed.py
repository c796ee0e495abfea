import hashlib

from canteen.models import ApiKey, School


def add_key(school: School, secret: str, **options: bool) -> None:
    label = secret.partition("-")[2]
    ApiKey.objects.create(school=school, label=label, sha256=hashlib.sha256(secret.encode()).hexdigest(), **options)


def seed() -> None:
    elm = School.objects.create(name="Elm Street")
    add_key(elm, "elm-till")
    add_key(elm, "elm-office")
    add_key(elm, "elm-display", may_transfer=False)
    add_key(elm, "elm-lost", revoked=True)
    elm.wallets.create(code="ada", balance="50.00")
    elm.wallets.create(code="bo", balance="12.40")
    elm.wallets.create(code="kitchen", balance="0.00", ceiling="5000.00")
    elm.wallets.create(code="cleo", balance="18.00", ceiling="20.00")
    elm.wallets.create(code="dev", balance="30.00", frozen=True)

    quay = School.objects.create(name="Quayside")
    add_key(quay, "quay-till")
    quay.wallets.create(code="ada", balance="7.00")
    quay.wallets.create(code="kitchen", balance="100.00", ceiling="5000.00")
    quay.wallets.create(code="emil", balance="25.00")
