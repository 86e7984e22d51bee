// Finds out which shared libraries a package's binaries need, so that it refuses to install where they wouldn't start.
import { open } from 'node:fs/promises';
import { TrueupError } from '@trueup/shared/errors';
import type { Entry } from './description.ts';
import { runTool } from './tools.ts';

/** The symbol versions that are needed of each library, such as GLIBC_2.28 of libc.so.6. */
export type Libraries = Map<string, Set<string>>;

async function isBinary(file: string): Promise<boolean> {
  const handle = await open(file);
  const { buffer } = await handle.read(Buffer.alloc(4)).finally(() => handle.close());
  return buffer.toString('latin1') === '\x7fELF';
}

export async function librariesOf(files: Record<string, Entry>): Promise<Libraries> {
  const libraries: Libraries = new Map();
  for (const entry of Object.values(files)) {
    if (!('copy' in entry) || !(await isBinary(entry.copy))) continue;
    const report = await runTool('readelf', ['--wide', '--dynamic', '--version-info', entry.copy]);
    // Whoever could make that folder on a host would have their code loaded, and the agent runs as root.
    const folders = /\((?:RPATH|RUNPATH)\).*\[(.+)\]/.exec(report)?.[1];
    if (folders) {
      throw new TrueupError(
        'not-portable',
        `${entry.copy} looks for libraries in ${folders}, so it can't be packaged.`,
      );
    }
    for (const [, name = ''] of report.matchAll(/\(NEEDED\).*\[(.+)\]/g)) {
      libraries.set(name, libraries.get(name) ?? new Set());
    }
    for (const [, name = '', lines = ''] of report.matchAll(/File: (\S+).*\n((?:.* Name: .*\n)+)/g)) {
      for (const [, version = ''] of lines.matchAll(/Name: (\S+)/g)) libraries.get(name)?.add(version);
    }
  }
  return libraries;
}

export const compareVersions = new Intl.Collator('en', { numeric: true }).compare;

/** The highest number among the versions of one family: 2.28 for GLIBC, from GLIBC_2.4 and GLIBC_2.28. */
export function newest(libraries: Libraries, family: string): string | undefined {
  const pattern = new RegExp(`^${family}_(\\d.*)`);
  const versions = [...libraries.values()].flatMap((each) => [...each]);
  return versions
    .flatMap((version) => pattern.exec(version)?.[1] ?? [])
    .sort(compareVersions)
    .at(-1);
}
