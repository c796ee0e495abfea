"""Answers one request through a framework's test client, and leaves its status in status.txt."""

import json
import os
import sys
from importlib import import_module
from pathlib import Path

sys.path.insert(0, os.getcwd())
side, request = sys.argv[1], json.loads(sys.argv[2])
body = request.get("raw_body", json.dumps(request["body"]) if "body" in request else "")
headers = {"Content-Type": "application/json", **request.get("headers", {})}
if side == "source":
    import django
    from django.test import Client

    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
    django.setup()
    status = Client().generic(request["method"], request["path"], body, headers["Content-Type"], headers=headers).status_code
else:
    from fastapi.testclient import TestClient

    client = TestClient(import_module("target_app").app)
    status = client.request(request["method"], request["path"], content=body, headers=headers).status_code
Path("status.txt").write_text(str(status))
