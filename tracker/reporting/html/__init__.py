"""One HTML file for a comparison. It loads nothing, and users' and models' text stays text."""

from tracker.reporting.html.page import failure, ranking, report
