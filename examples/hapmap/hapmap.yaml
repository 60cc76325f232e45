branches:
  - columns: [fid, iid]
  - columns: [genotypes]
    ops:
      - { op: FillMean, perPosition: true, outDtype: float32 }
      - { op: Normalize, perPosition: true, outDtype: float32 }
      - { op: PCA, components: 5 }
      - { op: Rename, name: components }
