"""`depthmaster predict`: from files and folders to maps on disk."""
