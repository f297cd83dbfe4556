"""What should run: declarations, plans, schedules and triggers."""
