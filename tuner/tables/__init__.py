"""Reading a table as it was saved (`reading`), typing its `columns`, and `checks` on them."""
