"""The fold: three pure stages, `route`, `runs` and `subjects`. They import no broker, database or clock."""
