"""Bring people, predictions and answers into a study from files."""
