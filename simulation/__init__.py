"""The real scheduler in virtual time, inside a model of the cluster around it: `simulate` and `whatif`."""
