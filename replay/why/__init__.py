"""`lahar why`: explanations as data, which the terminal and the report lay out."""
