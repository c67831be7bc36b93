"""The basic types of a search: spaces, trials, objectives and the four protocols.

Nothing here does I/O, reads a clock or uses a global random generator.
"""
