"""Inputs to rows: discovery, labels, kinds, cutting and reading."""
