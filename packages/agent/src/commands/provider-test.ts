import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseDuration } from '@trueup/shared/duration';
import { messageOf, TrueupError } from '@trueup/shared/errors';
import { isJsonObject, type JsonObject } from '@trueup/shared/json';
import type { ContractCase } from '../providers/contract/contract.ts';
import { standaloneContext } from '../providers/contract/standalone-context.ts';
import { providerProtocol } from '../providers/custom/protocol.ts';
import { runProviderContract } from '../providers/custom/provider-contract.ts';
import { print } from './print.ts';

export interface ProviderTestOptions {
  type: string;
  name: string;
  spec: string;
  changed?: string;
  bad?: string;
  inspect?: string;
  /** False with --no-absent. */
  absent: boolean;
  timeout: string;
  json?: boolean;
}

function fieldsFrom(option: string, text: string): JsonObject {
  try {
    const fields: unknown = JSON.parse(text);
    if (isJsonObject(fields)) return fields;
    throw new Error('it is another kind of value');
  } catch (error) {
    throw new TrueupError('invalid-option', `${option} must be a JSON object: ${messageOf(error)}.`);
  }
}

function caseFrom({ type, name, inspect, absent, changed, bad, ...options }: ProviderTestOptions): ContractCase {
  const spec = fieldsFrom('--spec', options.spec);
  return {
    type,
    name,
    spec,
    inspect,
    drift: changed === undefined ? undefined : { spec: { ...spec, ...fieldsFrom('--changed', changed) } },
    bad: bad === undefined ? undefined : { name: `bad-${name}`, spec: { ...spec, ...fieldsFrom('--bad', bad) } },
    absent: absent ? { spec: { ...spec, state: 'absent' } } : undefined,
    reverts: absent,
  };
}

export async function providerTest(programPath: string, options: ProviderTestOptions): Promise<void> {
  const subject = caseFrom(options);
  const timeoutMs = parseDuration(options.timeout);
  const realPath = realpathSync(programPath);
  const stateDir = mkdtempSync(join(tmpdir(), 'trueup-provider-test-'));
  try {
    const context = standaloneContext({ root: process.cwd(), stateDir });
    const program = await context.blobs.keep({ realPath });
    const definition = {
      type: options.type,
      program,
      protocol: providerProtocol,
      batchSize: 100,
      concurrency: 1,
      timeoutMs,
    };
    const steps = await runProviderContract({ definition, namespace: 'default' }, subject, context);
    const passed = steps.every(({ status }) => status !== 'failed');
    const lines = steps.map(
      ({ step, status, message }) => `${status.padEnd(8)}${step}${message ? `: ${message}` : ''}`,
    );
    print(options, { passed, steps }, lines);
    if (!passed) process.exitCode = 1;
  } finally {
    rmSync(stateDir, { recursive: true, force: true });
  }
}
