// The API that the example manages. Run it with `npx tsx examples/custom-provider/src/records-api.ts`.
import { createServer, type IncomingMessage, type Server } from 'node:http';
import { json } from 'node:stream/consumers';

export interface ApiLimits {
  requestsPerSecond: number;
  editsPerJob: number;
  jobMs: number;
}

interface Edit {
  name: string;
  value?: string | null;
}

export class RecordsApi {
  readonly zones = new Map<string, Map<string, string>>();
  readonly jobs: { edits: Edit[]; finished: boolean; errors: Record<string, string> }[] = [];
  /** Requests that were turned away with 429. */
  throttled = 0;
  readonly server: Server;
  #recent: number[] = [];

  constructor(readonly limits: ApiLimits = { requestsPerSecond: 5, editsPerJob: 25, jobMs: 200 }) {
    this.server = createServer(async (request, response) => {
      const [status, body] = await this.#answer(request).catch((): [number] => [400]);
      response.writeHead(status, status === 429 ? { 'retry-after': '1' } : {}).end(JSON.stringify(body));
    });
  }

  async #answer(request: IncomingMessage): Promise<[status: number, body?: unknown]> {
    this.#recent = this.#recent.filter((at) => at > performance.now() - 1000);
    if (this.#recent.length >= this.limits.requestsPerSecond) {
      this.throttled++;
      return [429];
    }
    this.#recent.push(performance.now());

    const [, zone, kind, id] = /^\/zones\/([^/]+)\/(records|jobs)(?:\/(\d+))?$/.exec(request.url ?? '') ?? [];
    if (zone === undefined) return [404];
    const records = this.zones.get(zone) ?? new Map<string, string>();
    this.zones.set(zone, records);
    if (kind === 'records') return [200, [...records]];
    if (request.method === 'POST') return this.#startJob(records, [...((await json(request)) as Edit[])]);
    const job = this.jobs[Number(id)];
    return job ? [200, job] : [404];
  }

  #startJob(records: Map<string, string>, edits: Edit[]): [status: number, body?: unknown] {
    if (edits.length > this.limits.editsPerJob) return [413];
    const job = { edits, finished: false, errors: {} as Record<string, string> };
    setTimeout(() => {
      for (const { name, value } of edits) {
        if (value === null) records.delete(name);
        else if (value) records.set(name, value);
        else job.errors[name] = 'A record needs a value.';
      }
      job.finished = true;
    }, this.limits.jobMs);
    return [202, { job: String(this.jobs.push(job) - 1) }];
  }
}

if (process.argv[1] === import.meta.filename) {
  new RecordsApi().server.listen(8053, '127.0.0.1', () => console.log('Listening on http://127.0.0.1:8053'));
}
