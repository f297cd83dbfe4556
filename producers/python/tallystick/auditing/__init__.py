"""Proving that what a consumer group has committed past has arrived, and naming the offsets that did not."""
