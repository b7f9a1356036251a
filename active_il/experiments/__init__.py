"""Configs, run folders, single runs and sweeps."""
