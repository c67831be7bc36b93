"""Replies that a browser saves."""

from fastapi import Response


def download(content: str | bytes, name: str, media_type: str) -> Response:
    """`name` is always ours, never a user's text."""
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, media_type=media_type, headers=headers)
