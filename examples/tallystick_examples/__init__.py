"""The pipelines that `tallystick demo` runs. Each is a script: `python -m tallystick_examples.load_orders FOLDER`.

They use DuckDB, which comes with Tallystick. With pandas, Polars or Spark the calls to `run` are the same.
"""
