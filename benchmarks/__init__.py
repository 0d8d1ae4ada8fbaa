"""Every published figure, measured beside its baseline."""
