/** Which worker has each ticket, so that one that falls silent can be named. */
export class Holders {
  readonly #byTicket = new Map<string, { readonly worker: string; readonly warn: (message: string) => void }>();

  /** A ticket that starts again without having left the queue has outlived the lock of its last worker. */
  note(ticket: string, worker: string, isStart: boolean, warn: (message: string) => void): void {
    if (isStart) this.#lose(ticket);
    if (!this.#byTicket.has(ticket)) this.#byTicket.set(ticket, { worker, warn });
  }

  forget(ticket: string): void {
    this.#byTicket.delete(ticket);
  }

  /** Warns of holders that `listPresent` lacks. One that took its ticket meanwhile may be newer than the list. */
  async check(listPresent: () => Promise<readonly { readonly id: string }[] | undefined>): Promise<void> {
    const before = [...this.#byTicket];
    const present = await listPresent();
    for (const [ticket, holder] of before)
      if (this.#byTicket.get(ticket) === holder && present?.every(({ id }) => id !== holder.worker)) this.#lose(ticket);
  }

  #lose(ticket: string): void {
    const holder = this.#byTicket.get(ticket);
    this.forget(ticket);
    holder?.warn(`Worker ${holder.worker} fell silent, so its tasks run again.`);
  }
}
