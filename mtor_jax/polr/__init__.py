"""The proportional-odds model by maximum likelihood, with its standard errors and tests."""
