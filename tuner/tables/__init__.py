"""This package turns a file or a data frame into a typed table, and checks that table.

`reading` splits a file into cells, `columns` gives each column its kind, and `table` joins the two.
`conform` types new rows as a model's training table was typed. `checks` finds the columns and rows
that would make a score misleading.
"""
