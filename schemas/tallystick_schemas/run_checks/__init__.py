"""The checks within one run: what each checkpoint follows, and what comes of comparing them.

The fold and the SDK's `capture()` both run this code, so that they cannot disagree.
"""
