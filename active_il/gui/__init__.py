"""The window in which a person teaches."""
