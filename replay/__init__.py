"""Questions asked of a log: import, time travel, why, diagnosis, what-if, verification and simulation."""
