branches:
  - columns: [C1..C26]
    ops: [{ op: Categorify, maxSize: 10000000 }]
  - columns: [I1..I13]
    ops: [{ op: FillMissing }, { op: Clip, minValue: 0 }, { op: Normalize }]
  - columns: [label]
