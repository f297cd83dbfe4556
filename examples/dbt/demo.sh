#!/bin/sh
# Run in a copy of this project, with dbt and tallystick on PATH. `make demo-dbt` sees to both.
set -u
export TALLYSTICK_URL="$PWD/ledger"

step() {
    printf '\n# %s\n$ %s\n' "$2" "$3"
    sh -c "$3"
    [ $? = "$1" ] || exit 1
}

step 0 "Build the project, and check it." "tallystick dbt build --quiet"
step 0 "Put the laws that hold today in force." "tallystick dbt accept"
step 0 "Someone lists a product twice." "echo 'RYE-001,Rye loaf (large),bread' >> seeds/products.csv"
step 1 "dbt is content, but the join now counts some sales twice." "tallystick dbt build --quiet"
step 0 "There is one alert, at the first model that broke." "tallystick alerts"
step 1 "What was built from it is held back." "tallystick gate --dataset duckdb://bakery.duckdb/bakery.main.daily_revenue"
printf '\nTo look around: tallystick serve --url %s\n' "$TALLYSTICK_URL"
