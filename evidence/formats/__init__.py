"""One reader for each format: from records to observations."""
