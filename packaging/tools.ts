import { type ExecFileOptions, execFile } from 'node:child_process';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { promisify } from 'node:util';
import { codeOf, TrueupError } from '@trueup/shared/errors';

/** Where each tool comes from. */
const sources = {
  'dpkg-deb': 'the package dpkg',
  rpmbuild: 'the package rpm on Debian and Ubuntu, or rpm-build on Red Hat',
  readelf: 'the package binutils',
  tar: 'the packages tar and gzip',
  'node-gyp': 'npm, and build through "npm run package"',
};

export const inProject = (file: string): string => path.resolve(import.meta.dirname, '..', file);

/** Returns its output, which is in English. */
export async function runTool(tool: keyof typeof sources, args: string[], options: ExecFileOptions = {}) {
  const env = { ...process.env, LC_ALL: 'C', ...options.env };
  try {
    return (await promisify(execFile)(tool, args, { ...options, env, encoding: 'utf8', maxBuffer: 2 ** 26 })).stdout;
  } catch (error) {
    if (codeOf(error) !== 'ENOENT') throw error;
    throw new TrueupError('tool-missing', `${tool} is missing. Install ${sources[tool]}.`);
  }
}

export async function withScratchFolder<Result>(work: (folder: string) => Promise<Result>): Promise<Result> {
  const folder = await mkdtemp(path.join(tmpdir(), 'trueup-package-'));
  try {
    return await work(folder);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
