"""The only code that modifies the scheduler's state. Each module calls only those listed before it:
`tasks`, `goals`, `executions`, `reports`."""
