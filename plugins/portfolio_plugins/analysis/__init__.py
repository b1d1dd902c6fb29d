"""Engines that analyse a formula: structural metrics, backdoors and run-time distribution."""
