"""When to ask: rules that score a state, the pacer that spends the budget, and the baselines."""
