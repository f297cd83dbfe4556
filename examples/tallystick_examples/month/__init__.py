"""A month of daily sales, with a dimension, facts and a report: `python -m tallystick_examples.month FOLDER`.

`jobs` is the pipeline, `landing` makes up what arrives, and `story` disturbs it and has `tallystick plan` repair it.
"""
