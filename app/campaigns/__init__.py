"""The use cases of a campaign: load, call the pure parts, write, and commit once."""
