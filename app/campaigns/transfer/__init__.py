"""A team downloads all its data, and loads it into another installation."""
