"""The self-contained HTML pages of a run and of a sweep."""
