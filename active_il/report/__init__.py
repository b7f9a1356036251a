"""Statistics, figures and the page that compares runs."""
