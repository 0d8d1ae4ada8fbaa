"""The live API server: watch it, record it, schedule it."""
