"""The state of each kind of object. Only events change it."""
