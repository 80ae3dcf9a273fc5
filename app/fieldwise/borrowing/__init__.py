"""Borrowing: make a question's estimate more precise by using what people said to other questions.

`model` is fitted to a frame and gives the predictions. `measuring` finds what they are worth, as `gains`. `refits`
repeats both as a study's rows change, and `stored` reads what it saved. See docs/borrowing.md.
"""
