"""Questions that mean nothing without the text beside them, as in SVAMP, ASDiv and RACE."""

from tracker.datasets.layouts.layout import Layout, joined

LAYOUTS = (
    Layout("body question", joined("body", "question"), yields_to="body prompt"),
    Layout("article question options", joined("article", "question"), leaves="options", yields_to="article prompt"),
)
