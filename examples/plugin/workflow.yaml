branches:
  - columns: [hour]
    ops: [{ op: Cyclical, period: 24 }]
  - columns: [change]
    ops: [{ op: FillMissing }, { op: MaxAbsScale }]
