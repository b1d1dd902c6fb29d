"""The daemon schedules jobs on workers. It never parses, solves or checks a formula."""
