"""The report: one page that lets a person see an answer and judge how far to trust it.

Numbers (`accuracy`, `cases`, `chart`, `columns`, `findings`) know nothing of how they are shown. `figures` draws them
with matplotlib, `explorer` words them for the page's script, and `assets/` holds the template, style and script.
"""

from nearkin.page.writing import report

__all__ = ["report"]
