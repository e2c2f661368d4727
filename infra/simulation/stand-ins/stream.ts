/** Node's own goes on in a later tick, by which time the clock may have resumed another process. */
export class PassThrough {
  readonly #chunks: Buffer[] = [];
  #hasEnded = false;
  #wake: (() => void) | undefined;

  write(text: string): void {
    this.#chunks.push(Buffer.from(text));
    this.#wake?.();
  }

  end(): void {
    this.#hasEnded = true;
    this.#wake?.();
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Buffer> {
    while (this.#chunks.length > 0 || !this.#hasEnded) {
      if (this.#chunks.length > 0) yield this.#chunks.shift()!;
      else await new Promise<void>((resolve) => (this.#wake = resolve));
    }
  }
}
