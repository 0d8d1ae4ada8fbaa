"""Measuring a run, simulated or real, from its events."""
