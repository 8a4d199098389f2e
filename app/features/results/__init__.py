"""Typing, correcting and looking back on results."""
