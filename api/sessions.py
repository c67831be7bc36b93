"""The token, and the signed cookie that stands in for it in a browser."""

import hmac
import time

COOKIE = "tuner_session"
SECONDS = 14 * 24 * 3600


def is_token(given: bytes, token: str) -> bool:
    return hmac.compare_digest(given.strip(), token.encode())


def new_session(token: str) -> str:
    return _signed(str(int(time.time()) + SECONDS), token)


def is_session(cookie: str, token: str) -> bool:
    expiry = cookie.partition(".")[0]
    is_ours = cookie.isascii() and hmac.compare_digest(cookie, _signed(expiry, token))
    return is_ours and int(expiry) > time.time()


def _signed(expiry: str, token: str) -> str:
    """Every server with the token can check it, and a new token ends all sessions."""
    return f"{expiry}.{hmac.new(token.encode(), expiry.encode(), 'sha256').hexdigest()}"
