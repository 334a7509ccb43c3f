"""Prequential evaluation: each row of a stream is first predicted and scored, and then learned."""
