"""Runs the demo that the first argument names."""

import importlib
import signal
import sys

# While NumPy is imported there is nothing to clean up, and Ctrl-C should print no traceback.
if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    signal.signal(signal.SIGINT, signal.SIG_DFL)

import serving

serving.run_main(importlib.import_module(f"demos.{sys.argv.pop(1)}").main)
