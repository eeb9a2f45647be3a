"""The work of `launch.sweep`: flags → plan → runs → outcomes → summary."""
