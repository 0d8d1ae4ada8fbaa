"""Evictions: whom each was for, what came of it, and whether our scheduler agrees."""
