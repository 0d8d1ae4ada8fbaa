"""What a report shows of a log: its timeline, findings and explanations."""
