"""Ways downhill: directions and line searches, Newton steps, and the steps of a rule."""
