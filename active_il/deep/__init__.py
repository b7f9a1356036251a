"""The deep learner, QueryDQN."""
