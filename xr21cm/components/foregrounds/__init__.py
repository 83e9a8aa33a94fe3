"""The sky's emission, and smooth stand-ins for it."""
