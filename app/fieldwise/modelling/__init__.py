"""Small-area estimation: a stage after the engine, which pulls a column's figures towards what the table suggests.

It works on plain arrays, and draws no random numbers. `gaps.shrunk` is the model, and docs/modelled.md describes it.
"""
