"""From a sheet's rows to one table, whatever shape the sheet has."""
