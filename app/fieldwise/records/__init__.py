"""A study's rows and the statistics derived from them. Every write goes through a `StudyTransaction`."""
