"""Results as text, HTML, tables and files."""
