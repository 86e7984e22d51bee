import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import type { JsonObject } from '@trueup/shared/json';
import { expect } from 'vitest';
import { temporaryFolder } from '../../../../test/support/temporary-folder.ts';
import type { Command } from '../host/process/command.ts';
import { builtInProviders } from './built-in.ts';
import { machineWith } from './contract/contract.ts';
import type { Outcome } from './contract/drive.ts';
import { standaloneContext } from './contract/standalone-context.ts';
import type { ProviderContext } from './provider.ts';

/** The real providers under a root of their own, which is removed when the test ends. */
export function rootedMachine(files: Record<string, string | Buffer> = {}, overrides: Partial<ProviderContext> = {}) {
  const outside = temporaryFolder();
  const root = path.join(outside, 'root');
  mkdirSync(root);
  const plain = standaloneContext({ root, stateDir: path.join(outside, 'state') });
  const commands: Command[] = [];
  const run = (command: Command) => {
    commands.push(command);
    return plain.run(command);
  };
  const context = { ...plain, run, ...overrides };
  const machine = machineWith(builtInProviders, context);
  const real = (name: string) => path.join(root, name);

  const write = (name: string, content: string | Buffer) => {
    mkdirSync(path.dirname(real(name)), { recursive: true });
    writeFileSync(real(name), content);
  };
  for (const [name, content] of Object.entries(files)) write(name, content);

  const batch = (type: string, specs: Record<string, JsonObject>, mode: 'enforce' | 'preview' = 'enforce') =>
    machine.drive({ type, mode, resources: Object.entries(specs).map(([name, spec]) => ({ name, spec })) });
  const one = async (mode: 'enforce' | 'preview', type: string, name: string, spec: JsonObject, notified = false) =>
    (await machine.drive({ type, mode, resources: [{ name, spec }], notified }))[0] as Outcome;

  return {
    ...machine,
    outside,
    root,
    context,
    commands,
    real,
    write,
    batch,
    read: (name: string) => readFileSync(real(name), 'utf8'),
    list: (name: string) => readdirSync(real(name)).sort(),
    modeOf: (name: string) => (statSync(real(name)).mode & 0o7777).toString(8),
    sh: (script: string) => execFileSync('sh', ['-ec', script], { cwd: root, encoding: 'utf8' }),
    preview: one.bind(null, 'preview'),
    enforce: one.bind(null, 'enforce'),
    /** Enforces it, and expects success and a second run that changes nothing. */
    async converge(type: string, name: string, spec: JsonObject) {
      const outcome = await one('enforce', type, name, spec);
      expect(outcome.error).toBeUndefined();
      expect(await one('enforce', type, name, spec)).toEqual({});
      return outcome;
    },
  };
}
