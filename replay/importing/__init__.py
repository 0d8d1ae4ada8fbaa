"""From the files that people hold to a log."""
