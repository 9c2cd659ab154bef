"""A streaming monitor for models in production."""
