import type { PackageState } from './package-manager.ts';

const columns = ['Package', 'Architecture', 'Status', 'Version', 'Provides'];

export const dpkgFormat = `${columns.map((column) => `\${${column}}`).join('\\t')}\\n`;

function stateOf(status: string, version: string): PackageState {
  const [want, flag, word = ''] = status.split(' ');
  const held = want === 'hold';
  if (word === 'not-installed') return { status: 'missing', versions: [], held };
  if (word === 'config-files') return { status: 'config-files', versions: [], held };
  // Pending triggers are the work of another package.
  if (flag === 'ok' && /^(installed|triggers-)/.test(word)) return { status: 'installed', versions: [[version]], held };
  return { status: 'broken', detail: flag === 'ok' ? word : `${word}, to be reinstalled`, versions: [[version]], held };
}

export interface DpkgListing {
  /** By `NAME:ARCHITECTURE`, and by the name alone for the machine's own architecture. */
  packages: Map<string, PackageState>;
  /** For each provided name, an installed package that provides it. */
  providers: Map<string, string>;
}

export function parseDpkgListing(text: string): DpkgListing {
  const rows = text.split('\n').map((line) => line.split('\t'));
  const native = rows.find(([name]) => name === 'dpkg')?.[1];
  const listing: DpkgListing = { packages: new Map(), providers: new Map() };
  for (const [name = '', architecture, status, version = '', provides = ''] of rows) {
    if (status === undefined) continue;
    const state = stateOf(status, version);
    const isNative = architecture === native || architecture === 'all';
    listing.packages.set(`${name}:${architecture}`, state);
    if (isNative) listing.packages.set(name, state).set(`${name}:${native}`, state);
    if (state.status !== 'installed') continue;
    // apt takes a bare name to mean a foreign package only if there is no native one, which dpkg can't tell.
    const provided = [...(provides.match(/(?<=^|, )[^ ,]+/g) ?? []), ...(isNative ? [] : [name])];
    for (const each of provided) listing.providers.set(each, isNative ? name : `${name}:${architecture}`);
  }
  return listing;
}

/** The names that `apt-cache policy` offers a real package for. */
export function namesWithCandidate(policy: string): Set<string> {
  return new Set(policy.match(/^\S+(?=:\n {2}Installed: .*\n {2}Candidate: (?!\(none\)))/gm));
}
