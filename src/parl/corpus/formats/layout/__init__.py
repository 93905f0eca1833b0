"""From letters and lines placed on pages, as in a PDF or a scan, to paragraphs and tables."""
