import { checkedPaths, type Version } from '../sites.ts';
import type { Timeline } from '../world/timeline.ts';

/** What has really worked on each machine, and since when. No report of an agent goes into it. */
export class Evidence {
  readonly #firstSeen = new Map<string, number>();

  constructor(private readonly timeline: Timeline) {}

  /** The rival policy has no check, so for it too, writing is all that there is to see. */
  wrote(host: string, path: string, content: string): void {
    if (!checkedPaths.includes(path) || content === 'rival') this.#note(`${host} ${path} ${content}`);
  }

  checkHeld(host: string, path: string, content: string): void {
    // The back ends come from the fleet, and are no part of a version.
    this.#note(`${host} ${path} ${path === '/backends' ? 'to' : content}`);
  }

  /** How long ago the machine first had all files of this version, with its check holding. Negative if it never had. */
  workedFor(host: string, version: Version): number {
    const { now } = this.timeline;
    const files: [path: string, content: string][] = JSON.parse(version).files;
    return (
      now - Math.max(0, ...files.map(([path, content]) => this.#firstSeen.get(`${host} ${path} ${content}`) ?? now + 1))
    );
  }

  #note(what: string): void {
    if (!this.#firstSeen.has(what)) this.#firstSeen.set(what, this.timeline.now);
  }
}
