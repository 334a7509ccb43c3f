"""The experts other than the prototype sets. Each outputs class probabilities."""
