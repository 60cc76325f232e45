/** Admits a limited number at once, in order of arrival. */
export class Window {
  #size = 0;
  #inside = 0;
  #next = 0;
  readonly #waiting: (() => void)[] = [];

  resize(size: number): void {
    this.#size = size;
    this.#admit();
  }

  async through<T>(work: () => Promise<T>): Promise<T> {
    await new Promise<void>((resolve) => {
      this.#waiting.push(resolve);
      this.#admit();
    });
    try {
      return await work();
    } finally {
      this.#inside--;
      this.#admit();
    }
  }

  #admit(): void {
    for (; this.#inside < this.#size && this.#next < this.#waiting.length; this.#inside++)
      this.#waiting[this.#next++]();
    if (this.#next === this.#waiting.length) this.#next = this.#waiting.length = 0;
  }
}
