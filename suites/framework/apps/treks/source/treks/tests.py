from rest_framework.test import APITestCase

from treks.models import Waypoint


def stage(day, *names):
    return {"day": day, "waypoints": [{"name": name, "metres": 100} for name in names]}


class GraphTests(APITestCase):
    def setUp(self):
        reply = self.client.post("/api/treks/", {"name": "Ridge", "stages": [stage(1, "a", "b"), stage(2, "c")]})
        self.url = f"/api/treks/{reply.data['id']}/"

    def names(self):
        return sorted(Waypoint.objects.values_list("name", flat=True))

    def test_three_levels_are_written(self):
        self.assertEqual(self.names(), ["a", "b", "c"])

    def test_patch_replaces_the_graph(self):
        self.client.patch(self.url, {"stages": [stage(1, "z")]})
        self.assertEqual(self.names(), ["z"])

    def test_a_late_clash_restores_the_old_graph(self):
        reply = self.client.patch(self.url, {"stages": [stage(1, "x"), stage(2, "y", "y")]})
        self.assertEqual((reply.status_code, self.names()), (409, ["a", "b", "c"]))

    def test_delete_reaches_the_waypoints(self):
        self.client.delete(self.url)
        self.assertEqual(self.names(), [])
