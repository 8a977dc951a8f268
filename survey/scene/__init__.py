"""Reflectance by window, whatever the sensor."""
