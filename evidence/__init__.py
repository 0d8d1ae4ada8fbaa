"""Outside formats, read into observations and merged into events."""
