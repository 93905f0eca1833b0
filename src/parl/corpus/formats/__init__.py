"""PDF, HTML and office files as Markdown, with their titles, headings, tables and pages."""
