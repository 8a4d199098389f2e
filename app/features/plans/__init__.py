"""The next period's plan, and applying it."""
