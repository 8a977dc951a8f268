"""Spectra, indices, band selection and texture."""
