"""Complete training runs: build a model and its examples, call `fit`, and save the weights.

Every `train_*` function returns True in the one process that saved the result.
"""
