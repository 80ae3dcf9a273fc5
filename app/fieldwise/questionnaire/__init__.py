"""What can be asked: each kind of question, its answers, and the variables that they give."""
