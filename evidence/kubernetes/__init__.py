"""Kubernetes objects read into the domain's values, and the events that lead from one version to the next."""
