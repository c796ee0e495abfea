from rest_framework.test import APITestCase

from orchard.models import Plot


class HarvestTests(APITestCase):
    def setUp(self):
        plot = Plot.objects.create(name="Brook", variety="Cox", hectares=2)
        plot.pickings.create(picked_on="2024-09-01", grade="table", kilograms=5)
        plot.pickings.create(picked_on="2024-10-01", grade="reject", kilograms=3)

    def test_rejects_are_counted_but_not_sold(self):
        [plot] = self.client.get("/api/plots/").json()
        self.assertEqual((plot["saleable_kilograms"], plot["yield_per_hectare"], plot["reject_rate"]), ("5.00", "2.5", 0.5))

    def test_a_plot_is_listed_in_a_period_without_pickings(self):
        [plot] = self.client.get("/api/plots/?since=2025-01-01").json()
        self.assertEqual((plot["picking_count"], plot["last_picked_on"]), (0, None))

    def test_months_come_in_order(self):
        groups = self.client.get("/api/summary/?by=month").json()["groups"]
        self.assertEqual([group["key"] for group in groups], ["2024-09", "2024-10"])
