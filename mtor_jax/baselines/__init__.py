"""The single-task methods that the paper compares with, each global or individual."""
