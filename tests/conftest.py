import signal

from entroscale.neighbors.dense import _direct


def pytest_configure():
    # A shell starts background jobs with Ctrl-C ignored, which the tested commands would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Or which search is tested would depend on what earlier runs had compiled.
    _direct._patience = 0
