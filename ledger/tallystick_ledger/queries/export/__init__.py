"""The views as Parquet files, kept up to date by writing only the files whose rows have changed."""
