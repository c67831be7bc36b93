"""Deciding what each column holds, and parsing its values as people write them."""
