"""Replies that a browser saves."""

from collections.abc import Iterator

from fastapi import Response
from fastapi.responses import StreamingResponse


def download(content: str | bytes | Iterator[str], name: str, media_type: str) -> Response:
    """Return a reply that a browser saves as `name`, which must never be a user's text."""
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    if isinstance(content, Iterator):
        return StreamingResponse(content, media_type=media_type, headers=headers)
    return Response(content, media_type=media_type, headers=headers)
