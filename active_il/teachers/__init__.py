"""Teachers, and the panel through which every one of them is asked."""
