/** A result on its way from the device. Dispose of it before its memory is freed, if it may not have been asked for. */
export interface Pending<Result> extends Disposable {
  get(): Promise<Result>;
}

/** What is made of several results, once they have all arrived. */
export function pendingAll<Result>(parts: readonly Pending<unknown>[], finish: () => Result): Pending<Result> {
  const gather = async () => {
    for (const part of parts) await part.get();
    return finish();
  };
  let gathered: Promise<Result> | undefined;
  return {
    get: () => (gathered ??= gather()),
    [Symbol.dispose]() {
      for (const part of parts) part[Symbol.dispose]();
    },
  };
}
