"""Price the next wave from the last: the cheapest design that reaches the margins wanted. See docs/planning.md."""
