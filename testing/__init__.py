"""Property-test a scheduler config, a plugin or an invariant."""
