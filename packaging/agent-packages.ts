// Builds the agent's .deb and tarball. Both carry a Node of their own.
import { execFile } from 'node:child_process';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { TrueupError } from '@trueup/shared/errors';
import { libraryLicences, nodeLicence } from './licences.ts';

export interface PackageOptions {
  bundle: string;
  /** Default: the one that runs this code. */
  node?: string;
  version: string;
  outDir: string;
  /** For gzip, from 1 to 9. With 0, the .deb is not compressed. */
  level: number;
}

const run = promisify(execFile);
const inProject = (file: string): string => fileURLToPath(new URL(`../${file}`, import.meta.url));
const debianArchitectures: Record<string, string> = { x64: 'amd64', arm: 'armhf', ppc64: 'ppc64el' };

function checkNodeStandsAlone(): void {
  const shared = Object.entries(process.config.variables).some(
    ([name, on]) => /^node_shared/.test(name) && on === true,
  );
  if (process.platform === 'linux' && !shared) return;
  throw new TrueupError(
    'node-not-portable',
    'This Node needs libraries that a host may lack. Build the packages on Linux, with a Node from nodejs.org.',
  );
}

function place(source: string, destination: string, mode: number): void {
  fs.mkdirSync(path.dirname(destination), { recursive: true });
  fs.copyFileSync(source, destination);
  fs.chmodSync(destination, mode);
}

async function withRelease(
  options: PackageOptions,
  at: string,
  pack: (tree: string) => Promise<unknown>,
): Promise<void> {
  const { bundle, node = process.execPath } = options;
  checkNodeStandsAlone();
  const tree = fs.mkdtempSync(path.join(tmpdir(), 'trueup-package-'));
  try {
    const folder = path.join(tree, at);
    place(node, `${folder}/node`, 0o755);
    place(bundle, `${folder}/trueup-agent.cjs`, 0o644);
    place(inProject('packaging/agent/trueup-agent'), `${folder}/trueup-agent`, 0o755);
    fs.writeFileSync(`${folder}/LICENSES`, [nodeLicence(), libraryLicences([inProject('packages/agent')])].join('\n'));
    await pack(tree);
  } finally {
    fs.rmSync(tree, { recursive: true, force: true });
  }
}

const openToAll = (tree: string): Promise<unknown> => run('chmod', ['-R', 'u=rwX,go=rX', tree]);

export async function buildDeb(options: PackageOptions): Promise<string> {
  const { bundle, node = process.execPath, version, outDir, level } = options;
  const architecture = debianArchitectures[process.arch] ?? process.arch;
  const file = path.resolve(outDir, `trueup-agent_${version}_${architecture}.deb`);
  await withRelease(options, 'usr/lib/trueup-agent', async (tree) => {
    fs.mkdirSync(`${tree}/usr/bin`);
    fs.symlinkSync('../lib/trueup-agent/trueup-agent', `${tree}/usr/bin/trueup-agent`);
    for (const script of ['prerm', 'postrm']) {
      place(inProject(`packaging/agent/debian/${script}`), `${tree}/DEBIAN/${script}`, 0o755);
    }
    const kilobytes = Math.ceil((fs.statSync(node).size + fs.statSync(bundle).size) / 1024);
    const control = fs
      .readFileSync(inProject('packaging/agent/debian/control'), 'utf8')
      .replace('@VERSION@', version)
      .replace('@ARCHITECTURE@', architecture)
      .replace('@SIZE@', String(kilobytes));
    fs.writeFileSync(`${tree}/DEBIAN/control`, control);
    await openToAll(tree);
    const compression = level === 0 ? ['-Znone'] : ['-Zgzip', `-z${level}`];
    await run('dpkg-deb', ['--root-owner-group', ...compression, '--build', tree, file]);
  });
  return file;
}

/** Its name has no version, because the server's bootstrap looks for it by architecture alone. */
export async function buildTarball(options: PackageOptions): Promise<string> {
  const { outDir, level } = options;
  const file = path.resolve(outDir, `trueup-agent-linux-${process.arch}.tar.gz`);
  await withRelease(options, 'trueup-agent', async (tree) => {
    await openToAll(tree);
    const flags = ['--owner=0', '--group=0', '--numeric-owner', '--sort=name', '-I', `gzip -n -${level || 1}`];
    await run('tar', [...flags, '-cf', file, '-C', tree, 'trueup-agent']);
  });
  return file;
}
