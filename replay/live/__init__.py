"""Answers for many readers, from a log that is still growing."""
