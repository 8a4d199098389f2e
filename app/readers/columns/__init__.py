"""From a table to a draft: what each column means."""
