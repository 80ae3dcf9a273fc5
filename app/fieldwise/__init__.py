"""Fieldwise: live adaptive survey fielding with prediction-powered estimates."""
