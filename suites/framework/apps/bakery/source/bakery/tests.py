from rest_framework.test import APITestCase

from bakery.models import Formula, Ingredient


class FormulaTests(APITestCase):
    def create(self, *weights):
        ingredients = [{"name": f"flour {index}", "kg": kg} for index, kg in enumerate(weights)]
        return self.client.post("/api/formulas/", {"code": "rye", "title": "Rye", "mixer": "bench", "ingredients": ingredients})

    def test_ingredients_are_written_with_the_formula(self):
        self.assertEqual(self.create("1.5", "2").data["dough_kg"], "3.500")

    def test_errors_are_keyed_by_index(self):
        self.assertEqual(list(self.create("1", "heavy").json()["ingredients"]), ["1"])

    def test_a_heavy_dough_leaves_nothing_behind(self):
        self.assertEqual(self.create("4", "2").status_code, 400)
        self.assertFalse(Formula.objects.exists())

    def test_delete_cascades(self):
        self.client.delete(f"/api/formulas/{self.create('1').data['id']}/")
        self.assertFalse(Ingredient.objects.exists())
