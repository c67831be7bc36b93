"""Small pieces that several parts of the package need, and that know nothing of those parts."""
