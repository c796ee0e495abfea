import hashlib

from rest_framework.test import APITestCase

from canteen.models import ApiKey, AuditRow, School, Wallet


class TransferTests(APITestCase):
    def setUp(self):
        school = School.objects.create(name="Elm")
        ApiKey.objects.create(school=school, label="till", sha256=hashlib.sha256(b"secret").hexdigest())
        school.wallets.create(code="ada", balance=50)
        school.wallets.create(code="bo", balance=0, ceiling=10)

    def pay(self, amount, secret="secret"):
        body = {"payer": "ada", "payee": "bo", "amount": amount}
        return self.client.post("/api/transfers/", body, format="json", headers={"X-Api-Key": secret, "Idempotency-Key": "lunch"})

    def test_an_unknown_key_is_refused(self):
        self.assertEqual(self.pay("1", secret="other").status_code, 401)

    def test_a_repeat_is_replayed_and_a_change_is_a_conflict(self):
        first, second = self.pay("4"), self.pay("4.00")
        self.assertEqual((second.json(), second["Idempotency-Replayed"]), (first.json(), "true"))
        self.assertEqual(self.pay("5").status_code, 409)
        self.assertEqual(AuditRow.objects.count(), 2)

    def test_a_declined_credit_undoes_the_debit(self):
        self.assertEqual(self.pay("11").status_code, 422)
        self.assertEqual(Wallet.objects.get(code="ada").balance, 50)
        self.assertFalse(AuditRow.objects.exists())
