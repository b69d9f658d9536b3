import signal


def pytest_configure():
    # A shell starts background jobs with Ctrl-C ignored, which the tested commands would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
