// The suite in DuckDB's SQL, for both of its versions. Its joins do not keep the input's order, which is to its advantage.
import { join } from "node:path";

const literal = (text) => `'${text.replaceAll("'", "''")}'`;
const XS = Array.from({ length: 20 }, (_, at) => `x${at + 1}`);
const eachX = (expression) => XS.map((x) => `${expression(x)} AS ${x}`).join(", ");
const variable = (name, query) => `SET VARIABLE ${name} = (SELECT row FROM (${query}) row)`;

/** Each job's statements, of which the last is the query of its output. `vocabulary` saves one, and gives `NAME_ids`. */
const JOBS = {
  aggregate: () => [
    `SELECT shop, day, avg(amount) AS amount_mean, max(amount) AS amount_max, sum(items)::BIGINT AS items_sum,
      count(items) AS items_count FROM data GROUP BY ALL ORDER BY shop, day`,
  ],
  weblog: (vocabulary) => [
    `CREATE VIEW kept AS SELECT replace(lower(url), '?ref=mail', '') AS url, upper(country) AS country,
      hour("at") + 24 * dayofweek("at") AS "at", ln(bytes / (millis + 1)) AS bytes
      FROM data WHERE status < 400 AND data.bytes > 100`,
    vocabulary("url", "SELECT url FROM kept", 2),
    'SELECT coalesce(id, 2) AS url, country, "at", bytes FROM kept LEFT JOIN url_ids ON url = v',
  ],
  impute() {
    const filled = (x) => `coalesce(${x}, getvariable('medians').${x})`;
    return [
      variable("medians", `SELECT ${eachX((x) => `median(${x})::DOUBLE`)} FROM data`),
      variable("moments", `SELECT ${eachX((x) => `[avg(${filled(x)}), stddev_samp(${filled(x)})]`)} FROM data`),
      `SELECT ${eachX((x) => `((${filled(x)} - getvariable('moments').${x}[1]) / getvariable('moments').${x}[2])::FLOAT`)} FROM data`,
    ];
  },
  vocabulary: (vocabulary) => [
    vocabulary("user", "SELECT user FROM data"),
    "SELECT id AS user FROM data JOIN user_ids ON user = v",
  ],
  ratings(vocabulary) {
    const smoothed = "((sum(rating) + 20 * getvariable('overall').mean) / (count(*) + 20))::FLOAT AS te";
    return [
      vocabulary("user", "SELECT user FROM data"),
      vocabulary("movie", "SELECT movie FROM data"),
      vocabulary("genres", "SELECT unnest(genres) FROM data JOIN movies USING (movie)"),
      variable("overall", "SELECT avg(rating) AS mean FROM data"),
      `CREATE TABLE by_user AS SELECT user, id, te
        FROM (SELECT user, ${smoothed} FROM data GROUP BY user) JOIN user_ids ON user = v`,
      `CREATE TABLE by_movie AS SELECT movie, id, te, list_transform(genres, lambda g: (m[g])::INT) AS genres
        FROM movies JOIN movie_ids ON movie = v
        JOIN (SELECT year, ${smoothed} FROM data JOIN movies USING (movie) GROUP BY year) USING (year),
        (SELECT map(list(v), list(id)) m FROM genres_ids)`,
      `SELECT u.id AS user, m.id AS movie, genres, u.te AS TE_user_rating, m.te AS TE_year_rating, rating > 3 AS rating
        FROM data JOIN by_user u USING (user) JOIN by_movie m USING (movie)`,
    ];
  },
  sessions: (vocabulary) => [
    vocabulary("item", "SELECT item FROM data"),
    `SELECT session, list_transform(l, lambda e: e.id) AS item_list, len(l) AS item_count,
      list_transform(l, lambda e: e.price) AS price_list
      FROM (SELECT session, list_sort(list({'time': time, 'id': id, 'price': price})) l
        FROM data JOIN item_ids ON item = v GROUP BY session HAVING count(*) >= 2) ORDER BY session`,
  ],
  graph: (vocabulary) => [
    vocabulary("node", "SELECT src FROM data UNION ALL SELECT dst FROM data"),
    "SELECT a.id AS src, b.id AS dst FROM data JOIN node_ids a ON src = a.v JOIN node_ids b ON dst = b.v ORDER BY 1, 2",
  ],
};

/** DuckDB has no quick search among boundaries, and takes thirty times as long as Polars over `quantiles`. */
export const hasSql = (job) => job in JOBS;

/** The script that runs a job on the inputs in one folder, and writes `out.parquet` in another. */
export function scriptOf(job, inputs, out) {
  const copy = (query, name) => `COPY (${query}) TO ${literal(join(out, name))} (COMPRESSION snappy)`;
  const view = (name, file) => `CREATE VIEW ${name} AS FROM read_parquet(${literal(join(inputs, file))})`;
  const vocabulary = (name, values, least = 1) => [
    copy(
      `SELECT v, count(*) n FROM (${values}) t(v) GROUP BY v HAVING n >= ${least} ORDER BY n DESC, v`,
      `unique.${name}.parquet`,
    ),
    `CREATE VIEW ${name}_ids AS SELECT v, (file_row_number + 3)::INT AS id
      FROM read_parquet(${literal(join(out, `unique.${name}.parquet`))}, file_row_number = true)`,
  ];
  const statements = JOBS[job](vocabulary).flat();
  return [
    `SET temp_directory = ${literal(join(out, "spill"))}`,
    "SET enable_progress_bar = false",
    view("data", `${job}.parquet`),
    view("movies", "movies.parquet"),
    ...statements.slice(0, -1),
    copy(statements.at(-1), "out.parquet"),
  ].join(";\n");
}
