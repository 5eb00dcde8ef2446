import sys

# These need signals, a fork server and Linux's capabilities.
collect_ignore = [] if sys.platform == "linux" else ["test_kills.py", "test_machine.py"]
