"""Tracing a torch module to ONNX, and proving that both agree."""
