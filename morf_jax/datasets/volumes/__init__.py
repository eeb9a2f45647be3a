"""A user's own CT and MR volumes, brought to one orientation, spacing and size."""
