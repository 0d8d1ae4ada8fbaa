"""From a user's bytes to records: sources, containers, text, blocks and wrappers, each recognised by content."""
