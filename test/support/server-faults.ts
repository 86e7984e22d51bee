import { execFileSync } from 'node:child_process';
import { gunzipSync } from 'node:zlib';
import { backupEnd } from '@trueup/shared/api/http';
import { expect } from 'vitest';
import { exchange } from './admin-api.ts';
import type { Operator } from './operator.ts';

const patiently = { timeout: 60_000, interval: 200 };

export const readiness = ({ config }: Operator) => exchange(config, '/readyz');

/** From now on the process can write no file beyond that size. */
export function limitFileSize(pid: number | undefined, bytes: number | 'unlimited'): void {
  execFileSync('prlimit', ['--pid', String(pid), `--fsize=${bytes}:`]);
}

/** The store's fault shows in `/readyz`, in the metrics, in the health and in the refusal of a write. */
export async function expectStoreFault(server: Operator, code: string, cause: RegExp): Promise<void> {
  const refusal = { status: 503, body: { code: 'unavailable', detail: expect.stringMatching(cause) } };
  await expect.poll(() => readiness(server), patiently).toMatchObject(refusal);
  const { body } = await exchange(server.config, '/metrics');
  expect(body).toContain('\ntrueup_store_up 0\n');
  expect(body).toContain(`\ntrueup_fault{code="${code}"} 1\n`);
  expect(await server.api.call('GET /health')).toMatchObject({
    ready: false,
    faults: [{ code, cause: expect.stringMatching(cause), advice: expect.stringMatching(/\w/) }],
  });
  expect(await server.api.send('POST /join-tokens', {})).toMatchObject(refusal);
}

export async function expectRecovery(server: Operator): Promise<void> {
  await expect.poll(() => readiness(server), patiently).toMatchObject({ status: 200, body: 'ok\n' });
  expect(await server.metric('trueup_store_up')).toBe(1);
  await server.joinToken();
}

export async function expectWholeBackup(server: Operator): Promise<void> {
  const { status, bytes } = await server.api.send('POST /backups');
  expect(status).toBe(200);
  expect(gunzipSync(bytes).toString().endsWith(backupEnd)).toBe(true);
}
