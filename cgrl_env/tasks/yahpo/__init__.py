"""YAHPO Gym's 14 scenarios, run with onnxruntime."""
