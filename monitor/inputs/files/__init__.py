"""Events from files: CSV, JSON, Parquet, ORC, Avro and Delta tables, and from standard input."""

from monitor.inputs.files.read import read_files

__all__ = ["read_files"]
