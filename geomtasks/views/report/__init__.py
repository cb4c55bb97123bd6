"""The report: one self-contained page about a store."""

from geomtasks.views.report.page import write_report

__all__ = ["write_report"]
