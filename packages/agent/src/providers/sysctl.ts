import { readFileSync, writeFileSync } from 'node:fs';
import { codeOf, TrueupError } from '@trueup/shared/errors';
import type { SysctlSpec } from '@trueup/shared/resources/sysctl';
import { sysctlPath, sysctlValue } from '@trueup/shared/resources/system-names';
import { editFile, readText } from '../host/files/whole-files.ts';
import { mapPaced } from '../host/paced.ts';
import { asFailure, BatchSteps } from './common/batch.ts';
import { differenceOf, fieldChange } from './common/diff-lines.ts';
import { type Difference, defineProvider, nothing, type Work } from './provider.ts';

interface Observed {
  /** Undefined while the kernel lacks the key, as before its module is loaded. */
  live?: string;
  atBoot?: string;
}

/** It sorts after 99-sysctl.conf, which stands for /etc/sysctl.conf, and so it wins. */
const settingsFile = '/etc/sysctl.d/99-trueup.conf';
const setting = /^\s*([^#;=\s]+)\s*=(.*)$/;

function parseSettings(text: string): Map<string, { key: string; value: string }> {
  const settings = new Map<string, { key: string; value: string }>();
  for (const line of text.split('\n')) {
    const [, key, value = ''] = setting.exec(line) ?? [];
    if (key !== undefined) settings.set(sysctlPath(key), { key, value: sysctlValue(value) });
  }
  return settings;
}

/** Sets each key, or removes it if its value is undefined. */
function editSettings(text: string, changes: [key: string, value: string | undefined][]): string {
  const settings = parseSettings(text);
  for (const [key, value] of changes) {
    if (value === undefined) settings.delete(sysctlPath(key));
    else settings.set(sysctlPath(key), { key, value });
  }
  return `# Managed by Trueup.\n${[...settings.values()].map(({ key, value }) => `${key} = ${value}\n`).join('')}`;
}

function wantedBy({ state, value = '', persist = true }: SysctlSpec): Observed {
  return state === 'absent' ? {} : { live: sysctlValue(value), atBoot: persist ? sysctlValue(value) : undefined };
}

const shown = (value: string | undefined): string | undefined => (value === '' ? '(empty)' : value);

function diffSysctl(spec: SysctlSpec, found: Observed): Difference | undefined {
  const { live, atBoot } = wantedBy(spec);
  const lines = [
    ...fieldChange('value', shown(found.live) ?? 'no such key yet', shown(live)),
    ...fieldChange('at boot', shown(found.atBoot) ?? 'not set', shown(atBoot) ?? 'not set'),
  ];
  if (spec.state === 'absent') return differenceOf('delete', lines);
  return differenceOf(found.atBoot === undefined && atBoot !== undefined ? 'create' : 'update', lines);
}

const procFile = (key: string): string => `/proc/sys/${sysctlPath(key)}`;

function readLive(key: string): string | undefined {
  try {
    return sysctlValue(readFileSync(procFile(key), 'utf8'));
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw new TrueupError('sysctl-unreadable', `${procFile(key)} can't be read (${codeOf(error)}).`);
  }
}

const writeLive = (key: string, value: string): void => writeFileSync(procFile(key), `${value}\n`, { flag: 'r+' });

async function setLive({ resource: { name, spec }, observed }: Work<SysctlSpec, Observed>): Promise<void> {
  const { live } = wantedBy(spec);
  if (live === undefined || live === observed.live) return;
  if (observed.live === undefined) {
    throw new TrueupError('sysctl-unknown', `The kernel has no ${name}. Check the name, or load its module first.`);
  }
  try {
    writeLive(name, live);
  } catch (error) {
    // Of several numbers, the kernel keeps those before the one that it refuses.
    if (readLive(name) !== observed.live) writeLive(name, observed.live);
    throw new TrueupError('sysctl-refused', `The kernel refused the value "${live}" (${codeOf(error)}).`);
  }
  const kept = readLive(name);
  if (kept === live) return;
  writeLive(name, observed.live);
  throw new TrueupError('sysctl-reworded', `The kernel turns "${live}" into "${kept}". Write the value as it does.`);
}

export const sysctlProvider = defineProvider<SysctlSpec, Observed>({
  kind: 'state',
  type: 'sysctl',
  needsRealMachine: true,
  // The kernel announces no change. Reading the keys starts no process.
  recheckMs: 10_000,
  async observe(resources, context) {
    const settings = parseSettings((await readText(context, settingsFile)) ?? '');
    const read = (key: string): Observed => ({ live: readLive(key), atBoot: settings.get(sysctlPath(key))?.value });
    return mapPaced(resources, ({ name }) => read(name), asFailure);
  },
  diff: ({ spec }, observed) => diffSysctl(spec, observed),
  async apply(work, context) {
    const steps = new BatchSteps(work);
    // The kernel judges first, so that a value which it refuses never reaches the file.
    await steps.each(() => true, setLive);
    await steps.together(
      ({ resource, observed }) => wantedBy(resource.spec).atBoot !== observed.atBoot,
      (jobs) => {
        const changes = jobs.map(({ resource }): [string, string | undefined] => [
          resource.name,
          wantedBy(resource.spec).atBoot,
        ]);
        return editFile(context, settingsFile, (content) => Buffer.from(editSettings(content.toString(), changes)));
      },
    );
    return steps.results();
  },
  alias: ({ name }) => sysctlPath(name),
  lock: () => `path:${settingsFile}`,
  watches: () => [{ path: settingsFile }],
  async inverse(_resource, { live, atBoot }) {
    if (atBoot !== undefined) return { value: atBoot };
    return live === undefined ? { state: 'absent' } : { value: live, persist: false };
  },
  needs: nothing,
  provides: nothing,
});
