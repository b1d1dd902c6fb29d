"""Engines that decide properties of circuits."""
