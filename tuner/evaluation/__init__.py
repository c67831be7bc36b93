"""Running a search: its state, the one loop, and the workers on which trials are measured."""
