"""Backtests over a grid of traces and settings, on many cores or a cluster."""
