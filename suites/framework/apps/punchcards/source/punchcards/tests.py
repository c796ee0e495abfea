import tempfile
from pathlib import Path

from django.core.files.uploadedfile import SimpleUploadedFile
from rest_framework.test import APITestCase


class CardTests(APITestCase):
    def setUp(self):
        self.media = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(self.settings(MEDIA_ROOT=self.media))

    def upload(self, content):
        form = {"code": "fern", "title": "Fern", "scan": SimpleUploadedFile("fern.bin", content)}
        return self.client.post("/api/cards/", form, format="multipart")

    def test_a_download_returns_the_uploaded_bytes(self):
        card = self.upload(b"\x00\xff\r\n").json()
        self.assertEqual(self.client.get(f"/api/cards/{card['id']}/download/").content, b"\x00\xff\r\n")

    def test_an_oversized_scan_is_not_stored(self):
        self.assertEqual(self.upload(b"x" * 33).status_code, 400)
        self.assertEqual(list(self.media.iterdir()), [])

    def test_deleting_a_card_deletes_its_scan(self):
        card = self.upload(b"x").json()
        self.client.delete(f"/api/cards/{card['id']}/")
        self.assertFalse((self.media / card["scan"]).exists())

    def test_the_api_suffix_adds_an_envelope(self):
        self.assertEqual(self.client.get("/api/cards.api").json(), {"status": 200, "data": []})
