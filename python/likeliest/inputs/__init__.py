"""The one layer through which all data enter."""
