"""Statistics: arrays go in and numbers come out, with no database and no files.

An *item* is one mean to estimate: a question's value, or the share who choose one of its options. A *unit* is what a
person is drawn for: a question or a module. The last axis of every array is the item or the unit. Any axes before it
are replications or the columns of a table, so the simulator and the live service call the same functions.

Answers are scaled to [0, 1] by their question's declared range. The formulas use these symbols:

    y, f    a person's answer, and the prediction of it
    n       the number of answers
    m       the number of answers that have a prediction, which are called pairs
    K       the number of people asked who have a prediction, whether or not they answered
    M       the size of the pool: people who were not asked, and have a prediction
    SS      a sum of squares about the mean (`ss`)
    λ       how far an estimate trusts the predictions, from 0 to 1 (`lam`)
    RSS     the sum of squares that is left once λ·f is taken from the answers (`rss`)
    A       an item's difficulty, RSS / (n − 1), so that its estimate has a variance of about A / n
    w, c    a question's importance, and a unit's cost

"The allocation paper" is Ye, Lyu and Tao, Adaptive Budget Allocation in LLM-Augmented Surveys (arXiv:2604.12497). A
rule that is called "ours" has no published source. Its constants were chosen by simulation, and docs/benchmarks.md has
the error and the coverage that they give.
"""
