"""A campaign's ads: which to pause, and whether one has won."""
