import { limits } from '@trueup/shared/limits';
import type { RenderedPolicy, Resource } from '@trueup/shared/protocol/catalog';
import { LRUCache } from 'lru-cache';

/**
 * Parses rendered policies. The compiler writes one resource a line, and hosts' policies mostly differ in a few of
 * them, so a line that was read before gives the same object again. Nobody may change what it returns.
 */
export class BodyReader {
  readonly #resources = new LRUCache<string, Resource>({
    maxSize: limits.cachedResourceChars,
    sizeCalculation: (_resource, line) => line.length,
  });
  /** Comparing with the same line of the body before is quicker than hashing it. */
  #latest: { lines: string[]; resources: Resource[] } = { lines: [], resources: [] };

  read(body: string): RenderedPolicy {
    const [first, last] = [body.indexOf('\n'), body.lastIndexOf('\n')];
    if (last <= first + 1 || body.length > limits.cachedResourceChars / 4) return JSON.parse(body) as RenderedPolicy;
    const policy = JSON.parse(body.slice(0, first) + body.slice(last)) as RenderedPolicy;
    const lines = body.slice(first + 1, last).split(',\n');
    const latest = this.#latest;
    policy.resources = lines.map(
      (line, at) =>
        (line === latest.lines[at] && latest.resources[at]) || (this.#resources.get(line) ?? this.#parse(line)),
    );
    this.#latest = { lines, resources: policy.resources };
    return policy;
  }

  #parse(line: string): Resource {
    const resource = JSON.parse(line) as Resource;
    // A slice would keep the whole body alive, so the key is a copy.
    this.#resources.set(Buffer.from(line).toString(), resource);
    return resource;
  }
}
