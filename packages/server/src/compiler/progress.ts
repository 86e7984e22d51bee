import type { Work } from '@trueup/language/compile/loaded-site';

const headerBytes = 8;
/** Far more than a site's key, a policy's name and a host's name. */
const textBytes = 4096;

/** What the worker is busy with, in memory that the server can read while the worker is stuck, or after it died. */
export class Progress {
  /** How often the work changed, and the length of the text that describes it. */
  private readonly header: Int32Array;
  private readonly text: Buffer;

  constructor(readonly memory = new SharedArrayBuffer(headerBytes + textBytes)) {
    this.header = new Int32Array(memory, 0, 2);
    this.text = Buffer.from(memory, headerBytes);
  }

  report(work: Work | undefined): void {
    Atomics.store(this.header, 1, work ? this.text.write(`${work.name}\n${work.host}\n${work.site}`) : 0);
    Atomics.add(this.header, 0, 1);
  }

  changes(): number {
    return Atomics.load(this.header, 0);
  }

  work(): Work | undefined {
    const [name, host = '', ...site] = this.text.toString('utf8', 0, Atomics.load(this.header, 1)).split('\n');
    return name ? { name, host, site: site.join('\n') } : undefined;
  }
}
