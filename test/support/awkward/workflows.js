// Workflows that multiply what a job holds. `needs` lists the kinds of column that one reads: see `shapes.js`.
// `spec` is given a selector for each kind, `one` for the first column of a kind, and the path of its side table.

const range = (count, each) => Array.from({ length: count }, (_, at) => each(at));
const branch = (columns, ...ops) => ({ columns, ops: ops.map((op) => (typeof op === "string" ? { op } : op)) });
const renamed = (postfix) => ({ op: "Rename", postfix });
const everything = branch(["*"]);
const isPlain = ({ isWide, isLong, isBulky, isSlowToScan }) => !(isWide || isLong || isBulky || isSlowToScan);

export const WORKFLOWS = {
  copy: { needs: "", spec: () => ({ branches: [everything] }) },
  "ids and scaling": {
    canUpdate: true,
    needs: "kx",
    suits: ({ isBulky }) => !isBulky,
    spec: ({ k, x }) => ({
      branches: [branch([k], "Categorify"), branch([k, x], "FillMedian", "Normalize", renamed("_n"))],
    }),
  },
  "ids of text": { canUpdate: true, needs: "s", spec: ({ s }) => ({ branches: [branch([s], "Categorify")] }) },
  "hashes of text": {
    needs: "s",
    spec: ({ s }) => ({ branches: [branch([s], { op: "HashBucket", numBuckets: 99 })] }),
  },
  "ids of lists": { canUpdate: true, needs: "l", spec: ({ l }) => ({ branches: [branch([l], "Categorify")] }) },
  "branches on one text": {
    needs: "s",
    suits: ({ isBulky }) => !isBulky,
    spec: ({ s }) => ({
      branches: range(16, (at) =>
        branch([s], { op: "Derive", expr: `x || '${at}'` }, { op: "HashBucket", numBuckets: 99 }, renamed(`_${at}`)),
      ),
    }),
  },
  "many branches": {
    needs: "k",
    suits: isPlain,
    spec: ({ k }) => ({
      branches: range(150, (at) => branch([k], { op: "Clip", maxValue: at }, "Normalize", renamed(`_${at}`))),
    }),
  },
  "padded lists": {
    needs: "l",
    spec: ({ l }) => ({ branches: [branch([l], { op: "ListSlice", start: -400, pad: true })] }),
  },
  "long text made in several columns": {
    needs: "kx",
    suits: isPlain,
    spec: ({ k, x }) => ({
      branches: [
        branch([x]),
        ...range(3, (at) =>
          branch([k], { op: "Derive", expr: `x::VARCHAR || '${"ab".repeat(600)}'` }, renamed(`_${at}`)),
        ),
      ],
    }),
  },
  "each position": {
    canUpdate: true,
    needs: "e",
    spec: ({ e }) => ({
      branches: [branch([e], { op: "FillMean", perPosition: true }, { op: "Normalize", perPosition: true })],
    }),
  },
  filter: {
    needs: "k",
    spec: ({ one }) => ({ before: [{ op: "Filter", where: `${one.k} <> 1` }], branches: [everything] }),
  },
  sort: { needs: "k", spec: ({ one }) => ({ before: [{ op: "Sort", by: [one.k] }], branches: [everything] }) },
  "sums and lists by key": {
    changesRows: true,
    needs: "kx",
    suits: ({ isBulky }) => !isBulky,
    spec: ({ one, x }) => ({
      branches: [branch([one.k, x], { op: "Groupby", groupbyCols: [one.k], aggs: ["sum", "var", "list"] })],
    }),
  },
  "statistics by key": {
    canUpdate: true,
    needs: "kx",
    suits: ({ isBulky }) => !isBulky,
    spec: ({ one }) => ({
      branches: [
        branch([one.k], { op: "TargetEncoding", target: one.x, outDtype: "float64" }),
        branch([one.k], { op: "JoinGroupby", contCols: [one.x], stats: ["sum", "std"] }),
      ],
    }),
  },
  "a join with one long value": {
    needs: "k",
    suits: ({ isBulky }) => !isBulky,
    side: ({ isLong }) => [1, isLong ? 100 : 400_000],
    spec: ({ one, side }) => ({
      branches: [branch([one.k], { op: "JoinExternal", table: side, on: one.k, onExt: "id" })],
    }),
  },
  "a join that repeats rows": {
    changesRows: true,
    needs: "k",
    suits: isPlain,
    side: () => [5000, 100],
    spec: ({ one, side }) => ({
      branches: [branch([one.k], { op: "JoinExternal", table: side, on: one.k, onExt: "id" })],
    }),
  },
};
