"""`lahar ui`: the page, the API and the metrics, over a log that may be growing."""
