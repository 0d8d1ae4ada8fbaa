"""Volcano's decisions as a pure function of a cluster, a policy and a time."""
