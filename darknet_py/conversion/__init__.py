"""ONNX and NCNN files, built from the list of ops."""
