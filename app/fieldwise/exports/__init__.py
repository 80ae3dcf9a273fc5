"""Write a study's data, codebook and reports to files."""
