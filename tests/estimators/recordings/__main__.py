"""Adds the recordings of today's versions. It replaces none: other answers need a new version."""

from tests.estimators.recordings import CASES, path_of, record

if __name__ == "__main__":
    for case in CASES:
        if not (path := path_of(case)).exists():
            record(case, path)
            print(path)
