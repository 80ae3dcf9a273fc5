"""Code open answers: codeframes, a model's codes, and the queue in which people check them. See docs/coding.md."""
