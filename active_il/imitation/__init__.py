"""Losses on answers, and how much the answers of each teacher weigh."""
