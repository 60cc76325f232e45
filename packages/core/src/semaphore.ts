/** Runs a limited number of calls at once, in order of arrival. With the default of one, it is a lock. */
export class Semaphore {
  #size: number;
  #running = 0;
  /** A place in `#waiting`, which may hold too many calls to shift cheaply. */
  #next = 0;
  readonly #waiting: (() => void)[] = [];

  constructor(size = 1) {
    this.#size = size;
  }

  resize(size: number): void {
    this.#size = size;
    this.#admit();
  }

  async run<Result>(work: () => Result | Promise<Result>): Promise<Result> {
    await new Promise<void>((resolve) => {
      this.#waiting.push(resolve);
      this.#admit();
    });
    try {
      return await work();
    } finally {
      this.#running--;
      this.#admit();
    }
  }

  #admit(): void {
    for (; this.#running < this.#size && this.#next < this.#waiting.length; this.#running++)
      this.#waiting[this.#next++]();
    if (this.#next === this.#waiting.length) this.#next = this.#waiting.length = 0;
  }
}
