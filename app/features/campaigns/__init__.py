"""Creating a campaign and changing its settings."""
