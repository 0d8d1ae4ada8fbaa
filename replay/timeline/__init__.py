"""A log as spans and series over time, for drawing."""
