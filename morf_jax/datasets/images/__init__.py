"""Flat images: a user's own, and the parts that BUSI and tensorflow-datasets share with them."""
