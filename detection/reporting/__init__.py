"""What an inspection writes: the page, tables, JSON and clouds."""
