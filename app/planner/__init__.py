"""From a campaign's history to its plan: observe, assess, allocate, explain. It has no clock or database."""
