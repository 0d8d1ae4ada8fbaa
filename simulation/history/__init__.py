"""A real log as a workload, and the changes that a user lays over it."""
