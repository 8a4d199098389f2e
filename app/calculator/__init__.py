"""Splits for callers without a campaign. Nothing is stored."""
