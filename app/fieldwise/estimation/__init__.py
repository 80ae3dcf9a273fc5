"""The one engine behind every mean and share: figures by columns go in, and estimates with covariances come out.

It knows nothing of studies or databases. `engine.estimate` is the way in, and docs/method.md has the formulas.
"""
