branches:
  - name: numbers
    columns: [age, education-num, hours-per-week]
    ops: [{ op: FillMedian }, { op: NormalizeRobust }]
    output: false
  # Most of these are 0 and a few are huge, so their ranks serve a linear model better than their sizes.
  - name: amounts
    columns: [capital-gain, capital-loss]
    ops: [{ op: QuantileTransform }]
    output: false
  - name: categories
    columns: [workclass, marital-status, occupation, relationship, race, sex, native-country]
    ops: [{ op: FillMode }, { op: OneHot, freqThreshold: 20 }]
    output: false
  - from: [numbers, amounts, categories]
    ops: [{ op: Stack }]
  - columns: [income]
    ops: [{ op: LabelEncode }]
