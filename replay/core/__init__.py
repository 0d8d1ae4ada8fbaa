"""A log opened for questions, and the cluster at any moment of it."""
