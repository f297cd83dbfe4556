"""What must run again, and why.

`loading` asks the ledger, with the SQL in `sql/`, for whatever might be out of date. `contents` decides whether what a
run read has changed since, `cascade` adds what lies below and puts it all in order, and `planner` joins the three.
"""
