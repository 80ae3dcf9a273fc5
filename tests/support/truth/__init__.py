"""The test of truth: studies that are made up at random, with people whose true figures are known.

`worlds` makes a questionnaire and its population, `lives` fields it through the service with all that can happen to a
study, and `checks` reads every kind of figure back. tests/analysis/test_truth.py runs a few, and the benchmarks many.
"""
