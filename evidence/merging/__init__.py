"""From the observations of every source to one history of events."""
