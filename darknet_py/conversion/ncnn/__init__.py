"""NCNN's two files, translated node by node from the ONNX graph. NCNN has no batch axis."""
