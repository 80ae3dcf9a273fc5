"""Read and write tables of cells as CSV, xlsx and SPSS files. Nothing here knows what a study is."""
