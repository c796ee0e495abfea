from django.contrib.auth.models import User
from rest_framework.test import APIClient, APITestCase

from observatory.models import AccessToken


class AccessTests(APITestCase):
    def setUp(self):
        user = User.objects.create(username="ana")
        AccessToken.objects.create(key="live", user=user, expires_at="2999-01-01T00:00Z")
        AccessToken.objects.create(key="old", user=user, expires_at="2001-01-01T00:00Z")
        self.browser = APIClient(enforce_csrf_checks=True)
        self.browser.force_login(user)

    def test_the_token_comes_before_the_cookie(self):
        self.assertEqual(self.browser.get("/api/sign-in/").data["via"], "cookie")
        self.assertEqual(self.browser.get("/api/sign-in/", HTTP_AUTHORIZATION="Bearer live").data["via"], "token")

    def test_an_expired_token_does_not_fall_back(self):
        self.assertEqual(self.browser.get("/api/sign-in/", HTTP_AUTHORIZATION="Bearer old").status_code, 401)

    def test_a_cookie_write_needs_a_csrf_token(self):
        self.assertEqual(self.browser.delete("/api/sign-in/").status_code, 403)

    def test_refusals_come_before_the_lookup(self):
        self.assertEqual(self.client.delete("/api/proposals/9/").status_code, 401)
        self.assertEqual(self.client.delete("/api/proposals/9/", HTTP_AUTHORIZATION="Bearer live").status_code, 403)
