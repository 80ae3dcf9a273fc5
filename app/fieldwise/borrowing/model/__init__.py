"""The model that predicts what each person would have said to the units that they did not draw."""
