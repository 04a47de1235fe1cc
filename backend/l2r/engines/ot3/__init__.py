"""The engine of the OT3 paper: a 2D relighting network that takes its light from a reference portrait."""
