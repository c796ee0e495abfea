from rest_framework.test import APITestCase

from stargazing.models import Dome


class BookingTests(APITestCase):
    def setUp(self):
        Dome.objects.create(slug="heath", zone="Europe/Berlin", seats=1)

    def book(self, start, **more):
        body = {"dome": "heath", "guest": "Ada", "start": start, "minutes": 60, **more}
        return self.client.post("/api/bookings/", body, format="json")

    def test_a_skipped_time_is_refused(self):
        self.assertIn("skip", self.book("2024-03-31T02:30").json()["start"][0])

    def test_a_repeated_time_needs_an_occurrence(self):
        self.assertEqual(self.book("2024-10-27T02:30").status_code, 400)
        self.assertEqual(self.book("2024-10-27T02:30", occurrence="second").json()["starts_at"], "2024-10-27T01:30:00Z")

    def test_a_seat_is_free_again_at_the_end(self):
        statuses = [self.book(f"2024-06-01T{start}").status_code for start in ("20:00", "20:59", "21:00")]
        self.assertEqual(statuses, [201, 409, 201])

    def test_cancelling_twice_changes_nothing(self):
        url = f"/api/bookings/{self.book('2024-06-01T20:00').json()['id']}/cancel/"
        self.assertEqual([self.client.post(url, {}, format="json").json()["changed"] for _ in range(2)], [True, False])
