"""The REST service, installed as `tuner.api`."""

from .server import serve

__all__ = ["serve"]
