"""Questionnaires and answers in, exports out."""
