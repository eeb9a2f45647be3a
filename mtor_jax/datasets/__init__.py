"""Tables as datasets: a user's own, and the surveys of the second paper."""
