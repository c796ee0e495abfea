from rest_framework.test import APITestCase

from kilns.models import Kiln


class KilnTests(APITestCase):
    def setUp(self):
        self.kiln = Kiln.objects.create(name="Ember", fuel="gas", peak_celsius=1350, litres=90)
        self.url = f"/api/kilns/{self.kiln.pk}/"

    def test_create_fills_in_defaults(self):
        reply = self.client.post("/api/kilns/", {"name": "Ash", "peak_celsius": 1000, "litres": 40})
        self.assertEqual((reply.status_code, reply.data["fuel"], reply.data["litres"]), (201, "electric", "40.0"))

    def test_every_missing_field_is_reported(self):
        self.assertEqual(set(self.client.post("/api/kilns/", {}).data), {"name", "peak_celsius", "litres"})

    def test_patch_is_checked_against_stored_values(self):
        self.assertIn("non_field_errors", self.client.patch(self.url, {"fuel": "electric"}).data)

    def test_delete(self):
        self.assertEqual(self.client.delete(self.url).status_code, 204)
        self.assertFalse(Kiln.objects.exists())
