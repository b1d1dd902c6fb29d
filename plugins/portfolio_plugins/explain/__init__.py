"""Engines that find minimal cores, repairs and backbones."""
