"""Commands and their layout. The logic lives in the packages that they call."""
