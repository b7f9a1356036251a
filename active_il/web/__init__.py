"""The web page through which a person teaches. It knows no learner and no environment."""
