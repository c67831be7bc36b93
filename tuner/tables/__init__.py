"""Reading a table as it was saved: splitting the file, finding its header, typing its columns."""
