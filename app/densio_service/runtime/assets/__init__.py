"""Feeds assets with their members' readings, and answers what is asked of them."""
