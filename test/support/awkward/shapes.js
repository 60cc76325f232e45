// Inputs that press on a small memory limit, yet are quick to write and to read.
//
// A shape has a few `sizes`, so that many jobs can share its files. `has` lists the kinds of column in it, by the
// letter that their names start with: k for integer keys, x for floats, s for text, l for lists, and e for lists that
// all have one length. `write` gives the path to open. The flags keep a shape from workflows that would be slow on it.
import { mkdirSync, writeFileSync } from "node:fs";
import { makeVector, Table, Utf8, vectorFromArray } from "apache-arrow";
import { literal, query, writeQuery } from "../duckdb.js";
import { writeArrow } from "../files.js";

const range = (count, each) => Array.from({ length: count }, (_, at) => each(at));
const scramble = (at) => Math.imul(at + 1, 0x9e3779b1) >>> 8;
const key = (distinct) => `(hash(i) % ${distinct})::BIGINT AS k`;
const FLOAT = "CASE WHEN i % 11 > 0 THEN (hash(i + 1) % 1000003)::DOUBLE / 7 END AS x";

const numbers = (rows, seed) => ({
  k: makeVector(Int32Array.from(range(rows, (row) => scramble(row * 31 + seed) % 40))),
  x: makeVector(Float64Array.from(range(rows, (row) => (scramble(row * 17 + seed) % 1000) / 7))),
});

function wideTable(columns, rows) {
  const pairs = range(columns / 2, (at) => Object.entries(numbers(rows, at)).map(([name, data]) => [name + at, data]));
  return new Table(Object.fromEntries(pairs.flat()));
}

function text(path, body) {
  writeFileSync(path, body);
  return path;
}

export const SHAPES = {
  "many columns": {
    has: "kx",
    isWide: true,
    sizes: [200, 600, 1500],
    write: (path, columns) => writeArrow(`${path}.parquet`, wideTable(columns, 200), { groupRows: 100 }),
  },
  "many columns of text": {
    has: "kx",
    isWide: true,
    sizes: [300, 1000],
    write(path, columns) {
      const header = range(columns, (at) => "kx"[at % 2] + at);
      const lines = range(300, (row) => range(columns, (at) => (scramble(row * columns + at) % 50) / (1 + (at % 2))));
      return text(`${path}.csv`, `${[header, ...lines].join("\n")}\n`);
    },
  },
  "many columns with full pages": {
    has: "kx",
    isWide: true,
    sizes: [60, 160],
    write(path, count) {
      const columns = range(
        count,
        (at) => `((i * ${2 * at + 1}) % 997)::${at % 2 ? "DOUBLE" : "BIGINT"} AS ${"kx"[at % 2]}${at}`,
      );
      return writeQuery(`${path}.parquet`, `SELECT ${columns} FROM range(60000) t(i)`, "DICTIONARY_SIZE_LIMIT 1");
    },
  },
  "many row groups": {
    has: "kx",
    isSlowToScan: true,
    sizes: [300, 800],
    write: (path, groups) => writeArrow(`${path}.parquet`, new Table(numbers(groups * 4, 0)), { groupRows: 4 }),
  },
  "many files": {
    has: "kx",
    isSlowToScan: true,
    sizes: [150, 400],
    write(path, files) {
      mkdirSync(path, { recursive: true });
      for (let at = 0; at < files; at++) writeArrow(`${path}/${at}.parquet`, new Table(numbers(20, at)));
      return path;
    },
  },
  "one row group of distinct keys": {
    has: "kx",
    isLong: true,
    sizes: [600_000, 1_500_000],
    write: (path, rows) =>
      writeQuery(`${path}.parquet`, `SELECT ${key(rows)}, ${FLOAT} FROM range(${rows}) t(i)`, `ROW_GROUP_SIZE ${rows}`),
  },
  "one key with most rows": {
    has: "kx",
    isLong: true,
    sizes: [400_000, 1_500_000],
    write: (path, rows) =>
      writeQuery(`${path}.parquet`, `SELECT IF(i % 10 = 0, i % 5000, 7) AS k, ${FLOAT} FROM range(${rows}) t(i)`),
  },
  "a large dictionary": {
    has: "kxs",
    isLong: true,
    sizes: [50_000, 120_000],
    write: (path, entries) =>
      writeQuery(
        `${path}.parquet`,
        `SELECT ${key(100)}, ${FLOAT}, repeat(md5((i % ${entries})::VARCHAR), 2) AS s FROM range(${entries * 1.5}) t(i)`,
        "ROW_GROUP_SIZE 1000000, DICTIONARY_SIZE_LIMIT 1000000, STRING_DICTIONARY_PAGE_SIZE_LIMIT 100000000",
      ),
  },
  "pages that grow": {
    has: "kxs",
    isBulky: true,
    sizes: [
      ["snappy", 30],
      ["zstd", 90],
      ["gzip", 60],
      ["brotli", 40],
      ["lz4", 60],
    ],
    write: (path, [codec, mebibytes]) =>
      writeQuery(
        `${path}.parquet`,
        `SELECT ${key(100)}, ${FLOAT}, repeat(md5(i::VARCHAR), IF(i < 2048, 4, 16) * ${mebibytes}) AS s FROM range(4096) t(i)`,
        `ROW_GROUP_SIZE 2048, COMPRESSION ${codec}, DICTIONARY_SIZE_LIMIT 1`,
      ),
  },
  "a page larger than an arena": {
    has: "kxs",
    isBulky: true,
    sizes: [140],
    write(path, mebibytes) {
      const texts = range(1024, (row) => String(row).padEnd(mebibytes * 1024, "abc"));
      const table = new Table({ ...numbers(1024, 0), s: vectorFromArray(texts, new Utf8()) });
      return writeArrow(`${path}.parquet`, table, { dictionaryBytes: 0, pageBytes: 2 ** 30 });
    },
  },
  "values that grow": {
    has: "kxs",
    isBulky: true,
    sizes: [
      [2, 10],
      [30, 60],
    ],
    write: (path, [first, last]) =>
      writeQuery(
        `${path}.parquet`,
        `SELECT ${key(100)}, ${FLOAT},
           repeat(md5(i::VARCHAR), CASE i WHEN 9 THEN ${first << 15} WHEN 5000 THEN ${last << 15} ELSE 1 END) AS s
         FROM range(6144) t(i)`,
        "ROW_GROUP_SIZE 2048",
      ),
  },
  "lists that grow": {
    has: "kxl",
    sizes: [
      [100_000, 600_000],
      [2_500_000, 5_000_000],
    ],
    write: (path, [first, last]) =>
      writeQuery(
        `${path}.parquet`,
        `SELECT ${key(100)}, ${FLOAT},
           [j % 1000 FOR j IN range(CASE i WHEN 9 THEN ${first} WHEN 5000 THEN ${last} ELSE i % 4 END)] AS l
         FROM range(6144) t(i)`,
        "ROW_GROUP_SIZE 2048",
      ),
  },
  "short lists": {
    has: "kxl",
    sizes: [12_000, 30_000],
    write: (path, rows) =>
      writeQuery(`${path}.parquet`, `SELECT ${key(5000)}, ${FLOAT}, range(i, i + i % 4) AS l FROM range(${rows}) t(i)`),
  },
  "lists of one length": {
    has: "ke",
    sizes: [
      ["TINYINT", 300_000],
      ["FLOAT", 2000],
      ["FLOAT", 20_000],
    ],
    write: (path, [type, length]) =>
      writeQuery(
        `${path}.parquet`,
        `SELECT ${key(3)}, [((hash(i, j) % 300) / 101)::${type} FOR j IN range(${length})] AS e FROM range(8) t(i)`,
      ),
  },
  "long JSON lines": {
    has: "kl",
    sizes: [30_000, 200_000],
    write(path, length) {
      const lines = range(4, (k) =>
        JSON.stringify({ k, l: range((length * (k + 1)) / 4, (at) => scramble(at) % 9973) }),
      );
      return text(`${path}.jsonl`, `${lines.join("\n")}\n`);
    },
  },
  "long cells of text": {
    has: "kxs",
    sizes: [1, 6],
    async write(path, mebibytes) {
      const cell = `repeat(md5(i::VARCHAR), IF(i % 2000 = 1999, ${mebibytes << 13} * (i + 1) // 2000, 1)) AS s`;
      await query(`COPY (SELECT ${key(100)}, ${FLOAT}, ${cell} FROM range(8000) t(i)) TO ${literal(`${path}.csv`)}`);
      return `${path}.csv`;
    },
  },
  genotypes: {
    has: "e",
    sizes: [
      [16, 200_000],
      [4000, 2000],
    ],
    write(path, [samples, variants]) {
      text(`${path}.fam`, range(samples, (at) => `f${at} s${at} 0 0 1 -9\n`).join(""));
      text(`${path}.bim`, range(variants, (at) => `1 v${at} 0 ${at} A C\n`).join(""));
      const calls = new Uint8Array(3 + (samples / 4) * variants).map((_, at) => scramble(at));
      calls.set([0x6c, 0x1b, 1]);
      return text(`${path}.bed`, calls);
    },
    names: { e: "genotypes" },
  },
};

/** A table for joins, in which the key 7 has `repeats` rows, and the first of them a value of `length` bytes. */
export const writeSideTable = (path, [repeats, length]) =>
  writeQuery(
    `${path}.parquet`,
    `SELECT greatest(7, i - ${repeats} + 8) AS id, IF(i = 0, repeat('y', ${length}), 'z') AS note FROM range(${repeats + (length > 1000 ? 500 : 50_000)}) t(i)`,
  );
