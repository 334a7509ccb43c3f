"""Streams with known drifts: generators, stream transforms and scenarios."""
