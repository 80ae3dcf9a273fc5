"""Standing panels: whom to ask what, round by round, and a model's inference of the rest. See docs/panels.md."""
