"""Light estimation with the OT3 network: its inputs, weights and representation of light."""
