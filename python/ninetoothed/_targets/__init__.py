"""From Triton source to code for a device."""
