/** Keeps the head and the tail of a stream, in bounded memory. */
export class BoundedOutput {
  readonly #half: number;
  readonly #head: Buffer[] = [];
  readonly #tail: Buffer[] = [];
  #headBytes = 0;
  #tailBytes = 0;
  #totalBytes = 0;

  constructor(limit: number) {
    this.#half = Math.ceil(limit / 2);
  }

  get truncated(): boolean {
    return this.#totalBytes > 2 * this.#half;
  }

  add(chunk: Buffer): void {
    this.#totalBytes += chunk.length;
    const forHead = Math.min(chunk.length, this.#half - this.#headBytes);
    if (forHead > 0) this.#head.push(chunk.subarray(0, forHead));
    this.#headBytes += forHead;
    if (forHead === chunk.length) return;
    this.#tail.push(chunk.subarray(forHead));
    this.#tailBytes += chunk.length - forHead;
    if (this.#tailBytes < 2 * this.#half) return;
    this.#tail.push(Buffer.concat(this.#tail.splice(0)).subarray(-this.#half));
    this.#tailBytes = this.#half;
  }

  text(): string {
    if (!this.truncated) return Buffer.concat([...this.#head, ...this.#tail]).toString();
    const tail = Buffer.concat(this.#tail).subarray(-this.#half);
    return `${Buffer.concat(this.#head)}\n[${this.#totalBytes - 2 * this.#half} bytes left out]\n${tail}`;
  }
}
