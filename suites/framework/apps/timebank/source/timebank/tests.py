from rest_framework.test import APITestCase

from timebank.models import Account, AuditLine


class LedgerTests(APITestCase):
    def setUp(self):
        self.ana, self.bo = Account.objects.create(holder="Ana"), Account.objects.create(holder="Bo")
        self.entry = self.ana.entries.create(hours=5)

    def balances(self):
        return list(Account.objects.values_list("balance", flat=True))

    def transfer(self, hours):
        return self.client.post(f"/api/accounts/{self.ana.pk}/transfer/", {"to": self.bo.pk, "hours": hours}).status_code

    def test_transfer(self):
        self.assertEqual((self.transfer(2), self.balances()), (201, [3, 2]))

    def test_an_overdraft_rolls_back(self):
        lines = AuditLine.objects.count()
        self.assertEqual((self.transfer(6), self.balances(), AuditLine.objects.count()), (409, [5, 0], lines))

    def test_moving_an_entry_moves_its_hours(self):
        self.client.patch(f"/api/entries/{self.entry.pk}/", {"account": self.bo.pk})
        self.assertEqual(self.balances(), [0, 5])

    def test_entries_are_voided_before_their_account_closes(self):
        self.client.delete(f"/api/accounts/{self.ana.pk}/")
        self.assertEqual([line.event for line in AuditLine.objects.all()][-2:], ["entry.voided", "account.closed"])
