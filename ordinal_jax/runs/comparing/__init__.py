"""`compare`: two runs, or a run and the grades of a reader or of another tool."""
