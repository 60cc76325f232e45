branches:
  - columns: [id, is_fraud]
  - columns: [merchant]
    ops: [{ op: Categorify }]

  # The card's own past. A payment sees neither itself nor anything later.
  - columns: [amount]
    ops: [{ op: Window, partitionCols: card, orderBy: ts, range: 1h, aggs: count }]
  - columns: [amount]
    ops: [{ op: Window, partitionCols: card, orderBy: ts, range: 7d, aggs: [sum, mean] }]
  - columns: [ts]
    ops:
      - { op: Window, partitionCols: card, orderBy: ts, rows: 1, aggs: last }
      - { op: Derive, name: seconds_since_last, expr: "epoch(ts) - epoch(ts_last_1)" }

  # Fraud is reported up to a week late, so the merchant's rate leaves the last week out.
  - columns: [is_fraud]
    ops: [{ op: Window, partitionCols: merchant, orderBy: ts, range: 30d, delay: 7d, aggs: mean }]

  # The credit limit as it stood then. Today's would show which cards were later cut back.
  - columns: [amount]
    ops:
      - { op: JoinExternal, table: ../../.cache/fraud/limits.csv, on: card, asOf: ts, asOfExt: since }
      - { op: Derive, name: share_of_limit, expr: "amount / credit_limit" }

  # Fitted on the training months alone.
  - columns: [amount]
    ops: [{ op: LogOp }, { op: Normalize }]
