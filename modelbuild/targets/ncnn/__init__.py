"""ncnn, for Raspberry Pi and Android."""
