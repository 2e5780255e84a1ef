"""Servers that tests start on loopback: MinIO, a fault proxy, a relay and stand-ins."""
