"""Transformers from each kind of column to 32-bit numbers.

Saved models refer to them by name, so they stay where they are.
"""
