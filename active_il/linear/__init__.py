"""The linear learner, Exploration from Demonstration."""
