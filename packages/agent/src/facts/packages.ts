import { readFile } from 'node:fs/promises';
import path from 'node:path';
import { limits } from '@trueup/shared/limits';
import type { PackageDatabase } from '../host/package-databases.ts';
import type { RunCommand } from '../host/process/command.ts';
import { describeFailure, succeeded } from '../host/process/command.ts';

type Versions = Record<string, string>;

/** The states in which a package has files on the machine. A search must find one whose upgrade stopped half way. */
const installedStates = /^\S+ \S+ (installed|unpacked|half-\w+|triggers-\w+)$/;
const longestText = 128;

function versionsOf(entries: Iterable<[string, string]>): Versions {
  const kept = [...entries].slice(0, limits.reportedPackages);
  return Object.fromEntries(kept.map(([name, version]) => [name.slice(0, longestText), version.slice(0, longestText)]));
}

/** A second architecture of a package is listed as `name:architecture`. */
export function parseDpkgStatus(text: string): Versions {
  const versions = new Map<string, string>();
  for (const paragraph of text.split('\n\n')) {
    const fields = new Map(
      [...paragraph.matchAll(/^(Package|Status|Version|Architecture): *(.*)$/gm)].map(([, key, value]) => [key, value]),
    );
    const name = fields.get('Package');
    if (name === undefined || !installedStates.test(fields.get('Status') ?? '')) continue;
    versions.set(versions.has(name) ? `${name}:${fields.get('Architecture')}` : name, fields.get('Version') ?? '');
  }
  // Copies, because slices would keep the whole file in memory.
  return JSON.parse(JSON.stringify(versionsOf(versions)));
}

/** Where several versions of a package are installed, as with kernels, the last one installed is reported. */
async function queryRpm(database: string, run: RunCommand): Promise<Versions> {
  const format = '%{INSTALLTIME} %{NAME} %|EPOCH?{%{EPOCH}:}:{}|%{VERSION}-%{RELEASE}\\n';
  const argv = ['rpm', '--dbpath', path.dirname(database), '--query', '--all', '--queryformat', format];
  const result = await run({ argv, timeoutMs: 120_000, outputBytes: limits.agentMessageBytes });
  if (!succeeded(result) || result.truncated) throw new Error(describeFailure('rpm', { ...result, stdout: '' }));
  const rows = [...result.stdout.matchAll(/^(\d+) (\S+) (\S+)$/gm)].filter(([, , name]) => name !== 'gpg-pubkey');
  rows.sort((a, b) => Number(a[1]) - Number(b[1]));
  return versionsOf(rows.map(([, , name = '', version = '']) => [name, version]));
}

export async function readPackages({ format, file }: PackageDatabase, run: RunCommand): Promise<Versions> {
  return format === 'dpkg' ? parseDpkgStatus(await readFile(file, 'utf8')) : queryRpm(file, run);
}
