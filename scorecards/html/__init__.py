"""HTML pages and Markdown documents."""
