// What a package holds and does, whatever its format. The files in formats/ turn a description into a package.
import * as fs from 'node:fs/promises';
import path from 'node:path';
import { TrueupError } from '@trueup/shared/errors';

/** A copy of a file, a file with this text, or a symbolic link. */
export type Entry = { copy: string; isProgram?: boolean } | { text: string } | { link: string };

/** Shell commands. An upgrade runs the new package's `beforeInstall` and `afterInstall`, and none of the others. */
export interface Hooks {
  /** If it fails, the package is not installed. */
  beforeInstall?: string;
  afterInstall?: string;
  beforeRemove?: string;
  afterRemove?: string;
  /** Only dpkg can be asked to purge. */
  purge?: string;
}

export interface PackageDescription {
  name: string;
  /** A semantic version. */
  version: string;
  summary: string;
  details: string;
  /** The folder that belongs to the package alone. It has a file LICENSES. */
  home: string;
  /** By absolute path. */
  files: Record<string, Entry>;
  /** Packages that have the same name on every system. Libraries are found out from the files. */
  depends: string[];
  hooks: Hooks;
}

export interface Output {
  outDir: string;
  /** For gzip, from 1 to 9. With 0, a .deb or an .rpm is not compressed. */
  level: number;
}

/** To dpkg and rpm, a hyphen starts the package's own revision, and a tilde marks a prerelease. */
export function packageVersion(version: string): string {
  if (!/^\d+\.\d+\.\d+(-[\da-z.-]+)?(\+[\da-z.-]+)?$/i.test(version)) {
    throw new TrueupError('invalid-version', `"${version}" is not a version like 1.2.0 or 1.2.0-rc.1.`);
  }
  return version.replace(/^([\d.]+)-/, '$1~').replaceAll('-', '.');
}

/** Writes the files under `tree`. Their modes depend on neither the builder's umask nor the checkout. */
export async function writeTree(tree: string, files: Record<string, Entry>): Promise<void> {
  for (const [name, entry] of Object.entries(files)) {
    const file = path.join(tree, name);
    if (await fs.mkdir(path.dirname(file), { recursive: true })) {
      for (let at = path.dirname(file); at.startsWith(tree); at = path.dirname(at)) await fs.chmod(at, 0o755);
    }
    if ('link' in entry) await fs.symlink(entry.link, file);
    else if ('text' in entry) await fs.writeFile(file, entry.text).then(() => fs.chmod(file, 0o644));
    else await fs.copyFile(entry.copy, file).then(() => fs.chmod(file, entry.isProgram ? 0o755 : 0o644));
  }
}

/** A script that runs each hook whose word is its first argument. Undefined if it would do nothing. */
export function hookScript(byArgument: Record<string, string | undefined>): string | undefined {
  const cases = Object.entries(byArgument).flatMap(([pattern, hook]) => (hook ? [`${pattern})\n${hook};;\n`] : []));
  return cases.length > 0 ? `set -e\ncase "$1" in\n${cases.join('')}esac\n` : undefined;
}
