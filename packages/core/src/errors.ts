/**
 * What went wrong, broadly:
 * - `usage`: the call, the spec or the schema; nothing was computed
 * - `data`: the contents of a file or a value
 * - `memory`: the job does not fit its limit
 * - `storage`, `device`, `cluster`: the surroundings, so trying again may help
 */
export type ErrorCode = "usage" | "data" | "memory" | "storage" | "device" | "cluster" | "aborted" | "internal";

const BRAND = Symbol.for("millrace.error");

/** Every error that Millrace raises on purpose. The message names the cause and the remedy. */
export class MillraceError extends Error {
  override name = "MillraceError";
  readonly code: ErrorCode;

  static {
    Object.defineProperty(MillraceError.prototype, BRAND, { value: true });
  }

  /** A plugin, or `millrace/runtime`, may bring its own copy of this class. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    // biome-ignore lint/complexity/noThisInStatic: subclasses inherit this method, and keep the usual test.
    const { prototype } = this;
    if (!(value instanceof Error)) return false;
    return prototype === MillraceError.prototype
      ? BRAND in value
      : Object.prototype.isPrototypeOf.call(prototype, value);
  }

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
    // The platform's name, by which callers recognise a cancellation.
    if (code === "aborted") this.name = "AbortError";
  }
}

/** An allocation that an arena refused. */
export class MemoryError extends MillraceError {
  /** About the arena size that would have served it. */
  readonly neededBytes: number;

  constructor(message: string, neededBytes: number) {
    super("memory", message);
    this.neededBytes = neededBytes;
  }
}

/** More strings or list elements than a vector's int32 offsets can reach. */
export class OffsetOverflowError extends MillraceError {
  constructor() {
    super("data", "One batch would hold 2 GiB or more of strings or list elements.");
  }
}

/** Whether the same work might succeed on fewer rows. */
export const isTooLarge = (error: unknown): boolean =>
  error instanceof MemoryError || error instanceof OffsetOverflowError;

/** A file in scratch that does not hold what was written to it. Running the task that wrote it again mends it. */
export class DamagedScratchError extends MillraceError {
  readonly uri: string;

  constructor(
    uri: string,
    message = `The scratch file ${uri} keeps coming back damaged. Check its disk, or choose another with --scratch.`,
  ) {
    super("storage", message);
    this.uri = uri;
  }
}

export const usageError = (message: string): MillraceError => new MillraceError("usage", message);
export const dataError = (message: string): MillraceError => new MillraceError("data", message);

export function throwIfAborted(signal: AbortSignal | undefined): void {
  if (signal?.aborted) throw new MillraceError("aborted", "The job was cancelled.", { cause: signal.reason });
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** Puts the place, such as a file or column, before the message of one of our errors. */
export function locate(error: unknown, place: string): unknown {
  if (error instanceof MillraceError && !error.message.startsWith(place)) error.message = `${place}: ${error.message}`;
  return error;
}

/** Runs `work`, and names the place if it fails. */
export function located<T>(place: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw locate(error, place);
  }
}

/** An error as plain data, to cross a thread or a queue. */
export interface ErrorData {
  readonly code: ErrorCode;
  readonly message: string;
  readonly neededBytes?: number;
  readonly damagedUri?: string;
  readonly stack?: string;
}

export function errorToData(error: unknown): ErrorData {
  return {
    code: error instanceof MillraceError ? error.code : "internal",
    message: messageOf(error),
    neededBytes: error instanceof MemoryError ? error.neededBytes : undefined,
    damagedUri: error instanceof DamagedScratchError ? error.uri : undefined,
    stack: error instanceof Error ? error.stack : undefined,
  };
}

export function errorFromData({ code, message, neededBytes, damagedUri, stack }: ErrorData): MillraceError {
  let error = new MillraceError(code, message);
  if (neededBytes !== undefined) error = new MemoryError(message, neededBytes);
  if (damagedUri !== undefined) error = new DamagedScratchError(damagedUri, message);
  if (stack) error.stack = stack;
  return error;
}
