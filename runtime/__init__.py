"""Load a policy file, serve it, and gate its output."""

import os

# onnxruntime otherwise reports to Microsoft. It reads this once, so it must precede any import.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
