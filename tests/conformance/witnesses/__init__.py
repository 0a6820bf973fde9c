"""Judges of what bqpolicy sends that were written by others."""
