"""`why --start`: when waiting jobs should start, from many runs forward."""
