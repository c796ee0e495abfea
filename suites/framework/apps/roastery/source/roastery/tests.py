from rest_framework.test import APITestCase

from roastery.models import Bean, Event, Order


class OrderTests(APITestCase):
    def setUp(self):
        self.bean = Bean.objects.create(slug="huila", stock=10)

    def confirm(self, kilograms, version=1):
        order = Order.objects.create(customer="Kiosk", bean=self.bean, kilograms=kilograms)
        return self.client.post(f"/api/orders/{order.pk}/transition/", {"to": "confirmed", "version": version}, format="json")

    def test_confirming_reserves_stock_and_records_one_event(self):
        self.assertEqual(len(self.confirm(4).json()["events"]), 1)
        self.assertEqual(Bean.objects.get().stock, 6)

    def test_a_stale_version_is_a_conflict(self):
        self.assertEqual(self.confirm(4, version=2).status_code, 409)

    def test_a_lack_of_stock_undoes_the_move(self):
        self.assertEqual(self.confirm(11).json(), {"code": "out_of_stock", "missing": "1.00"})
        self.assertEqual(Order.objects.get().status, "draft")
        self.assertFalse(Event.objects.exists())
