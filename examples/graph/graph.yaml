branches:
  # The nested list gives both ends one vocabulary, so a node has the same id at either.
  - columns: [[source, target]]
    ops:
      - { op: Categorify, dtype: int32 }
      - { op: Sort, by: [source, target] }
