from rest_framework.test import APITestCase

from handbook.models import Page

URL = "/api/pages/knots/"


class PageTests(APITestCase):
    def setUp(self):
        self.page = Page.objects.create(slug="knots", title="Knots", text="Bowline.")

    def edit(self, title, etag):
        return self.client.patch(URL, {"title": title}, format="json", headers={"If-Match": etag})

    def test_a_weak_tag_is_enough_to_read_but_not_to_write(self):
        self.assertEqual(self.client.get(URL, headers={"If-None-Match": 'W/"knots.1"'}).status_code, 304)
        self.assertEqual(self.edit("Hitches", 'W/"knots.1"').status_code, 412)

    def test_validation_comes_before_preconditions(self):
        self.assertEqual(self.edit("", '"knots.9"').status_code, 400)

    def test_only_a_change_makes_a_revision(self):
        self.assertEqual(self.edit("Knots", '"knots.1"')["ETag"], '"knots.1"')
        self.assertEqual(self.edit("Hitches", '"knots.1"')["ETag"], '"knots.2"')
        self.assertEqual(self.page.revisions.get().title, "Hitches")
