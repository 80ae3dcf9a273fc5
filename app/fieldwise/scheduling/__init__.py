"""Share one process between respondents, who go first, and the costly work of analysis and files."""
