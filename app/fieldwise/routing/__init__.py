"""Which model, and how much of a person's history, for each prediction. See docs/routing.md."""
