"""Prints, as JSON, the rows that Spark and pyarrow read from each folder. Usage: read_output.py FOLDER..."""

import json
import os
import sys

import pyarrow.dataset

os.environ.update(
    JAVA_HOME=os.path.join(sys.prefix, "lib", "jvm"),
    SPARK_LOCAL_IP="127.0.0.1",
    SPARK_LOCAL_HOSTNAME="localhost",
    PYSPARK_PYTHON=sys.executable,
    LC_ALL="C.UTF-8",
    TZ="UTC",
)
from pyspark.sql import SparkSession

spark = (
    SparkSession.builder.master("local[1]")
    .config("spark.ui.enabled", "false")
    .config("spark.ui.showConsoleProgress", "false")
    .config("spark.driver.host", "127.0.0.1")
    .config("spark.driver.bindAddress", "127.0.0.1")
    .getOrCreate()
)
read = {
    folder: {
        "spark": [row.asDict(recursive=True) for row in spark.read.parquet(folder).collect()],
        "pyarrow": pyarrow.dataset.dataset(folder, partitioning="hive").to_table().to_pylist(),
    }
    for folder in sys.argv[1:]
}
spark.stop()
json.dump(read, sys.stdout, default=str)
