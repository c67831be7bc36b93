"""The REST service, installed as `tuner.api`."""

from .app import serve

__all__ = ["serve"]
