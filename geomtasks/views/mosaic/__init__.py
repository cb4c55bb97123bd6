"""Mosaics: link the photos, place them all together, and blend them."""
