"""The combination of the expert outputs into one prediction."""
