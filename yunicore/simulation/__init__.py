"""Replays recorded workloads through the real engine, on a virtual clock."""
