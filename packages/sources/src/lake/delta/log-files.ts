// Which files of `_delta_log` make up a version. The listing decides, since `_last_checkpoint` is only a hint.
import { dataError, usageError } from "@millrace/core";
import { joinUri, type ObjectInfo, pathWithin } from "@millrace/storage";

export const LOG_FOLDER = "_delta_log";

const COMMIT = /^(\d{20})\.json$/;
const CHECKPOINT = /^(\d{20})\.checkpoint(?:\.parquet|\.\d{10}\.(\d{10})\.parquet|\.[\da-f-]{36}\.(?:json|parquet))$/i;

export interface Commit extends ObjectInfo {
  readonly number: number;
}

/** The files to replay, in order. */
export interface LogSegment {
  readonly version: number;
  readonly checkpoint: readonly ObjectInfo[];
  readonly commits: readonly Commit[];
}

export class LogFiles {
  readonly latest: number;
  readonly #root: string;
  readonly #commits = new Map<number, Commit>();
  /** Only those that have all their parts. */
  readonly #checkpoints = new Map<number, readonly ObjectInfo[]>();

  constructor(root: string, listed: readonly ObjectInfo[]) {
    this.#root = root;
    const partial = new Map<string, ObjectInfo[]>();
    for (const file of listed.toSorted((a, b) => (a.uri < b.uri ? -1 : 1))) {
      const name = pathWithin(joinUri(root, LOG_FOLDER), file.uri)!;
      const commit = COMMIT.exec(name)?.[1];
      if (commit) this.#commits.set(Number(commit), { ...file, number: Number(commit) });
      const [, version, partCount] = CHECKPOINT.exec(name) ?? [];
      // A writer that died may leave an empty one.
      if (!version || file.size === 0) continue;
      const key = partCount ? `${version} ${partCount}` : name;
      const parts = partial.get(key) ?? partial.set(key, []).get(key)!;
      if (parts.push(file) === Number(partCount ?? 1)) this.#checkpoints.set(Number(version), parts);
    }
    this.latest = [...this.#commits.keys(), ...this.#checkpoints.keys()].reduce((a, b) => Math.max(a, b), -1);
    if (this.latest < 0)
      throw dataError(`The log of the Delta Lake table ${root} has no commit and no whole checkpoint.`);
  }

  segment(version = this.latest): LogSegment {
    if (version > this.latest)
      throw usageError(`${this.#root} has no version ${version}. Its latest is ${this.latest}.`);
    const start = [...this.#checkpoints.keys()].reduce((best, at) => (at <= version ? Math.max(best, at) : best), -1);
    const commits = this.commitsBetween(start, version, (missing) => {
      const earliest = [...this.#checkpoints.keys()].find((at) => at > version);
      const remedy = earliest === undefined ? "Restore the file." : `The next version that can be read is ${earliest}.`;
      return dataError(
        `Version ${version} of ${this.#root} cannot be read: version ${missing} is missing from its log. ${remedy}`,
      );
    });
    return { version, checkpoint: this.#checkpoints.get(start) ?? [], commits };
  }

  commitsBetween(after: number, last: number, onGap: (missing: number) => Error): Commit[] {
    const commits: Commit[] = [];
    for (let number = after + 1; number <= last; number++) {
      const commit = this.#commits.get(number);
      if (!commit) throw onGap(number);
      commits.push(commit);
    }
    return commits;
  }
}
