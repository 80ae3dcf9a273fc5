"""The figures of open questions, from a model's codes and people's checks of them. See docs/coding.md."""
