"""From bytes to sheets of rows: encodings, separators and workbooks."""
