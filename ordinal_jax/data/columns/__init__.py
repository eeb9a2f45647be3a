"""What a table's columns mean, and how they become features."""
