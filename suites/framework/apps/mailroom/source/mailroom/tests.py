from rest_framework.test import APITestCase

from mailroom.models import Alias

ADDRESS = "a.b+c@example.test"


class VersionTests(APITestCase):
    def setUp(self):
        Alias.objects.create(address=ADDRESS, mailbox="desk")

    def test_every_version_finds_the_address(self):
        self.assertEqual(self.client.get(f"/v1/aliases/{ADDRESS}").data["alias"]["to"], "desk")
        for version in ("v2", "v3"):
            self.assertEqual(self.client.get(f"/{version}/aliases/{ADDRESS}/").data["mailbox"], "desk")

    def test_version_2_only_disables(self):
        self.client.delete(f"/v2/aliases/{ADDRESS}/")
        self.assertFalse(Alias.objects.get().enabled)

    def test_slashes_redirect_both_ways(self):
        for asked, served in [("/v1/aliases/?to=x", "/v1/aliases?to=x"), ("/v2/aliases", "/v2/aliases/")]:
            reply = self.client.get(asked)
            self.assertEqual((reply.status_code, reply["Location"]), (307, served))

    def test_an_unknown_path_is_json(self):
        self.assertEqual(self.client.get("/v4/").json(), {"detail": "Nothing is served at /v4/."})
