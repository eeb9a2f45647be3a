"""The commands: `python -m launch.train` and its siblings."""
