"""How traces, catalogues and logs get in and out."""
