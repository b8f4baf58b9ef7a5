"""The options of tests/training/run."""


def pytest_addoption(parser):
    parser.addoption("--results", default="build/training.jsonl",
                     help="the file to which raw results are added; cases in it are not run again")
    parser.addoption("--only", default="", help="a regular expression for the cases to run")
    parser.addoption("--runs", type=int, default=3, help="for each cell")
    parser.addoption("--all-cells", action="store_true", help="all 27, not a Latin square of 9")
    parser.addoption("--spacing", type=float, default=4.8, help="seconds between two jobs' starts")
    parser.addoption("--logs", help="a folder in which to keep the pods' and gputide's logs")
