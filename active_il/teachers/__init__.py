"""What a teacher is, and how one is loaded: checkpoints, functions and people."""
