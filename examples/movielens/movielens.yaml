before:
  - { op: JoinExternal, table: movies.csv, on: movieId, columnsExt: [movieId, genres] }
branches:
  - columns: [userId, movieId]
    ops: [{ op: Categorify }]
  - columns: [genres]
    ops:
      - { op: Derive, expr: "string_split(x, '|')" }
      - { op: Categorify }
  # Each rating is encoded from the other four folds, so it never sees itself.
  - columns: [movieId, genres, [userId, genres]]
    ops: [{ op: TargetEncoding, target: rating, kfold: 5 }]
  - columns: [rating]
    ops:
      - { op: Bucketize, boundaries: [3.5] }
      - { op: Rename, name: liked }
