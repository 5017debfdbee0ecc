"""How well it would have done: scenarios, backtests, bounds, off-policy estimates, sweeps."""
