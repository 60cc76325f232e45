"""Runs a script in the DuckDB of this Python. Usage: run_sql.py <script>"""

import sys

import duckdb

duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}).execute(sys.argv[1])
