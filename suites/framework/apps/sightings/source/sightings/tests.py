from rest_framework.test import APITestCase

from sightings.models import Member, Sighting


class AccessTests(APITestCase):
    def setUp(self):
        for handle in ("ana", "bo"):
            Member.objects.create(handle=handle).tokens.create(key=handle)
        sighting = Sighting.objects.create(author=Member.objects.get(handle="ana"), species="Wren", seen_on="2020-01-01")
        self.url = f"/api/sightings/{sighting.pk}/"

    def test_anyone_reads(self):
        self.assertEqual(self.client.get(self.url).data["author"], "ana")

    def test_a_stranger_is_challenged(self):
        reply = self.client.delete(self.url)
        self.assertEqual((reply.status_code, reply["WWW-Authenticate"]), (401, "Token"))

    def test_a_bad_token_cannot_even_read(self):
        self.assertEqual(self.client.get(self.url, HTTP_AUTHORIZATION="Token nobody").status_code, 401)

    def test_only_the_author_deletes(self):
        self.assertEqual(self.client.delete(self.url, HTTP_AUTHORIZATION="Token bo").status_code, 403)
        self.assertEqual(self.client.delete(self.url, HTTP_AUTHORIZATION="Token ana").status_code, 204)
