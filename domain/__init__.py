"""Events, aggregates and arithmetic. Pure: no clock, randomness, I/O or dependence on hash order."""
