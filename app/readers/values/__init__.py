"""From a column's cells to figures, periods and a currency."""
