"""The active-il command."""
