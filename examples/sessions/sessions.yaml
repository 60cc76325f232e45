before:
  - { op: Categorify, columns: [item] }
branches:
  - columns: [session, item, time]
    ops:
      - op: Groupby
        groupbyCols: session
        sortCols: time
        aggs: { item: [list, count], time: [first] }
after:
  # One click leaves nothing to predict.
  - { op: Filter, where: item_count >= 2 }
  - { op: ListSlice, columns: [item_list], start: -20 }
  - { op: ValueCount, columns: [item_list] }
