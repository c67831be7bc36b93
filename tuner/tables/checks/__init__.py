"""Checks for what makes a score misleading: identifiers, leaks, copies, time order and entities."""
