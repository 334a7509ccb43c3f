"""Prototype sets: nearest-node search, weighted voting and relevance learning."""
