"""Time and memory of reading a suite into cases, at a size and at ten times that. Great Expectations is left out."""

import argparse
import csv
import gc
import json
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import openpyxl
from openpyxl.worksheet.cell_range import MultiCellRange

from tracker.config import SuiteConfig
from tracker.datasets.columns.cases import make_case
from tracker.datasets.suites import read_suite
from tracker.workers.server import GC_THRESHOLD

HEADER = ["Category", "Question", "Answer", "Should refuse?", "Critical (Y/N)", "Must not say", "Notes"]
MAX_GROWTH = 13


def write(path: Path, size: int) -> None:
    rows = ([f"topic {n // 100}", f"What is {n} + 1?", n + 1, "no", "N", "voucher; coupon", "new"] for n in range(size))
    if path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([HEADER, *rows])
    elif path.suffix == ".jsonl":
        nested = ({"inputs": {"question": row[1]}, "outputs": {"answer": row[2]}} for row in rows)
        path.write_text("\n".join(map(json.dumps, nested)))
    else:
        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet()
        for row in (HEADER, *rows):
            sheet.append(row)
        sheet.merged_cells = MultiCellRange(" ".join(f"A{n + 2}:A{n + 101}" for n in range(0, size, 100)))
        book.save(path)


def measure(path: Path, size: int) -> tuple[float, float]:
    """CPU seconds, and the megabytes that the peak grew by."""
    gc.set_threshold(*GC_THRESHOLD)  # As the command line does.
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    table = read_suite(SuiteConfig(cases=path.name), path.parent)
    cases = [make_case(table, row, "suite") for row in table.rows]
    assert sum(case.reference is not None for case in cases) == size
    return time.process_time() - start, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000, help="the larger size")
    rows = parser.parse_args().rows
    with TemporaryDirectory() as folder, ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for path in (Path(folder, name) for name in ("a.csv", "a.jsonl", "a.xlsx")):
            figures = []
            for size in (rows // 10, rows):
                pool.submit(write, path, size).result()
                figures.append(pool.submit(measure, path, size).result())
                print(f"{path.suffix:6} {size:9,} rows {figures[-1][0]:6.1f} s {figures[-1][1]:6.0f} MB", flush=True)
            seconds, memory = (large / max(small, 0.01) for small, large in zip(*figures, strict=True))
            print(f"       {seconds:.1f} times the time, {memory:.1f} times the memory (target: at most {MAX_GROWTH})")


if __name__ == "__main__":
    main()
