from rest_framework.test import APITestCase

from fishmarket.models import Lot


class ListingTests(APITestCase):
    def setUp(self):
        self.ids = [
            Lot.objects.create(species=species, harbour="Oma", kg=1, yen_per_kg="2.50", landed_at="2020-01-01T20:00Z").pk
            for species in ("tuna", "eel", "tuna", "cod", "sole")
        ]

    def test_cursors_walk_through_ties(self):
        first = self.client.get("/api/lots/").data
        second = self.client.get(first["next"]).data
        self.assertEqual([lot["id"] for lot in first["results"] + second["results"]], self.ids)

    def test_search(self):
        self.assertEqual(len(self.client.get("/api/lots/?search=TUN").data["results"]), 2)

    def test_times_and_totals(self):
        lot = self.client.get(f"/api/lots/{self.ids[0]}/").data
        self.assertEqual((lot["landed_at"], lot["total_yen"]), ("2020-01-02T05:00:00+09:00", "3"))

    def test_a_known_tag_gives_304(self):
        tag = self.client.get("/api/lots/")["ETag"]
        self.assertEqual(self.client.get("/api/lots/", HTTP_IF_NONE_MATCH=tag).status_code, 304)
