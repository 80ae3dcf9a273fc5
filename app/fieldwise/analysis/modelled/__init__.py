"""Modelled figures for a study's columns: what the model reads, the figures that it gives, and their check."""
