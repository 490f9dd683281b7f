"""The kinds of fit: each connects a kind of model to the core."""
