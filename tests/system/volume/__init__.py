"""Tests of history, locks and encryption."""
