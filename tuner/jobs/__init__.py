"""Jobs: a table and settings in, a result out. The command line and REST both call this layer."""
