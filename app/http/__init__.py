"""What every page and API operation shares: access, limits, forms, errors and requests sent twice."""
