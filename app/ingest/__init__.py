"""From stored and new results to a change: check, identify, merge."""
