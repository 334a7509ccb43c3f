"""Model-agnostic explanations, from the outputs of a compiled model on perturbed rows."""
