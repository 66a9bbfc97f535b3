"""Turns a YOLOX that is in an ONNX file into a cfg and weights."""
