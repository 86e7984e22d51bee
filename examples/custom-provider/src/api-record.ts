#!/usr/bin/env node
// A provider for records in an HTTP API that limits its request rate, and makes changes as jobs that take a while.
import { type Change, RetryAfter, serveProvider } from 'trueup/provider';

interface RecordSpec {
  /** The zone's URL. It is the provider's lock, so every resource of a batch has the same one. */
  zone: string;
  value?: string;
}

interface Job {
  finished: boolean;
  errors: Record<string, string>;
}

const pollMs = 100;

async function request<Body>(url: string, body?: unknown): Promise<Body> {
  const response = await fetch(url, body === undefined ? {} : { method: 'POST', body: JSON.stringify(body) });
  if (response.status === 429) throw new RetryAfter(1000 * (Number(response.headers.get('retry-after')) || 1));
  if (!response.ok) throw new Error(`${url} answered ${response.status}.`);
  return (await response.json()) as Body;
}

async function submit(zone: string, changes: Change<RecordSpec>[]): Promise<string> {
  const edits = changes.map(({ name, action, spec }) => ({ name, value: action === 'delete' ? null : spec.value }));
  return (await request<{ job: string }>(`${zone}/jobs`, edits)).job;
}

void serveProvider<RecordSpec>({
  async observe(resources) {
    const records = new Map(await request<[string, string][]>(`${resources[0]?.spec.zone}/records`));
    return resources.map(({ name }) => (records.has(name) ? { value: records.get(name) } : null));
  },

  async apply(changes, { state }) {
    const zone = changes[0]?.spec.zone ?? '';

    // The checkpoint: which job carries each operation. A retry finds its job here, and submits nothing twice.
    const jobOf = (await state.read<Record<string, string>>(zone)) ?? {};
    const fresh = changes.filter(({ operation }) => jobOf[operation] === undefined);
    if (fresh.length > 0) {
      const job = await submit(zone, fresh);
      for (const { operation } of fresh) jobOf[operation] = job;
      await state.write(zone, jobOf);
    }

    const errors = new Map<string, string>();
    for (const id of new Set(changes.map(({ operation }) => jobOf[operation]))) {
      const job = await request<Job>(`${zone}/jobs/${id}`);
      if (!job.finished) return changes.map(() => new RetryAfter(pollMs));
      for (const [name, error] of Object.entries(job.errors)) errors.set(name, error);
    }
    await state.remove(zone);
    return changes.map(({ name }) => (errors.has(name) ? new Error(errors.get(name)) : undefined));
  },
});
