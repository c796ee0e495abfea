"""A formula for the spiral mixer, and one for the bench mixer."""

from bakery.models import Formula


def seed() -> None:
    rye = Formula.objects.create(code="dark-rye", title="Dark rye", mixer="spiral")
    rye.ingredients.create(name="Rye sour", stage="starter", kg="6.000")
    rye.ingredients.create(name="Rye flour", kg="14.500")
    rye.ingredients.create(name="Caraway", stage="finish", kg="0.120")
    brioche = Formula.objects.create(code="brioche", title="Brioche", mixer="bench")
    brioche.ingredients.create(name="White flour", kg="2.000")
    brioche.ingredients.create(name="Butter", kg="1.250")
