"""The second step to a plan: the method's shares, and the amounts that keep the limits."""
