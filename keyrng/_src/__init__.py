"""keyrng's implementation. Import from `keyrng` instead: anything here may move."""
