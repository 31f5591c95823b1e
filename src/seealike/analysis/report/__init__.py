"""The statistical report: sections of findings, written as a page and as files for a paper."""
