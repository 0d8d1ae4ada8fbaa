"""Read models folded from the log. They can always be deleted and rebuilt."""
