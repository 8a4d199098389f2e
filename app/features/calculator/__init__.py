"""A split without a campaign."""
