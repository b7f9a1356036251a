"""Environments and the table of tasks."""
