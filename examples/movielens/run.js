// Joins movies to their ratings, encodes ids and genres, and makes a binary label.
// Usage: node examples/movielens/run.js [RATINGS MOVIES]      With no arguments, it generates both.
import { Dataset } from "millrace";
import { draw, fitAndWrite, readSpec, workFolder, writeCsv } from "../support.js";

const folder = workFolder("movielens");
const GENRES = ["Drama", "Comedy", "Thriller", "Romance", "Action", "Horror"];
const someGenres = () => [...new Set([GENRES[draw(6)], GENRES[draw(6)]])].join("|");

const [
  ratings = writeCsv(`${folder}/ratings.csv`, "userId,movieId,rating", 20000, () => [
    draw(500),
    draw(200),
    5 - draw(10) / 2,
  ]),
  movies = writeCsv(`${folder}/movies.csv`, "movieId,title,genres", 200, (id) => [id, `Movie ${id}`, someGenres()]),
] = process.argv.slice(2);

const spec = readSpec(new URL("movielens.yaml", import.meta.url));
spec.before[0].table = movies;
await fitAndWrite(spec, await Dataset.open(ratings), folder);
