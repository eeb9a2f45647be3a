"""A sweep's page, made of the parts in `ordinal_jax.report`."""
