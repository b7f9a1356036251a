"""Q-networks with one output for each action and each teacher."""
