"""Saving, loading and validation of states. `streamart.migrations.dumps` defines the format."""
