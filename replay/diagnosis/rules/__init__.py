"""One file per rule, named as the rule is."""
