from typing import Any

from rest_framework.renderers import JSONRenderer


class EnvelopeRenderer(JSONRenderer):
    """The `.api` format, for looms whose firmware reads the body but not the status line."""

    media_type = "application/vnd.punchcards+json"
    format = "api"

    def render(self, data: Any, accepted_media_type: str | None = None, renderer_context: Any = None) -> bytes:
        if data is None:
            return b""
        status = renderer_context["response"].status_code
        envelope = {"status": status, "errors" if status >= 400 else "data": data}
        return super().render(envelope, accepted_media_type, renderer_context)
