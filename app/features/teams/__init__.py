"""Users, teams and their access."""
