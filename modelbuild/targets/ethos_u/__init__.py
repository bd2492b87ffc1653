"""Arm Ethos-U, through Vela."""
