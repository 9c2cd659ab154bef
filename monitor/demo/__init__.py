"""A simulated stream of card transactions, scored by river models, with an incident in it."""
