"""The written report: `study` computes, the chapters describe, and `page` and `workbook` write."""
