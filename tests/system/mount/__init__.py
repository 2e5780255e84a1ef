"""Tests of a mounted volume, and the workloads that drive them."""
