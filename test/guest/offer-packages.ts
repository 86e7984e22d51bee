// What the tests of Trueup's own packages put into a guest.
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { type Guest, guestNode } from '../support/guest.ts';
import { buildRpmRepository } from './package-repositories.ts';

export const packagingTools = ['dpkg-deb', 'dpkg-scanpackages', 'rpmbuild', 'createrepo_c', 'readelf'];
export const bundle = path.resolve(import.meta.dirname, '../../dist/trueup-agent.cjs');

/** Moving 100 MB is slow under emulation, so most packages carry this in place of a real Node. */
export function smallNode(folder: string): string {
  writeFileSync(`${folder}/node`, `#!/bin/sh\nexec ${guestNode} "$@"\n`);
  return `${folder}/node`;
}

/** The options for a small package of the agent that calls itself `version`. */
export function agentRelease(folder: string, version: string) {
  const renamed = readFileSync(bundle, 'utf8').replace(/(productVersion = )"[^"]*"/, `$1"${version}"`);
  writeFileSync(`${folder}/${version}.cjs`, renamed);
  return { bundle: `${folder}/${version}.cjs`, node: smallNode(folder), version, outDir: folder, level: 0 };
}

/**
 * On Debian, rpm knows of nothing that is installed. This tells it what the guest has, as rpm's own generator describes
 * this machine's libraries, which are of the same release.
 */
export async function declareSystemToRpm(guest: Guest, folder: string): Promise<void> {
  const libraries = execFileSync('ldd', [process.execPath], { encoding: 'utf8' }).match(/\/\S+/g) ?? [];
  const provided = execFileSync('/usr/lib/rpm/elfdeps', ['--provides', ...libraries], { encoding: 'utf8' });
  const tags = [...provided.trim().split('\n'), '/bin/sh', 'util-linux'].map((one) => `Provides: ${one}\n`).join('');
  buildRpmRepository(`${folder}/system`, `${folder}/system-work`, [{ name: 'system', tags }]);
  await guest.copyIn(`${folder}/system/noarch/system-1.0-1.noarch.rpm`, '/srv');
  // Loading dnf's plugins takes a second of each run.
  await guest.run(`rpm -i /srv/system-*.rpm 2>&1
    cd /usr/lib/python3/dist-packages/dnf-plugins; rm $(ls *.py | grep -v versionlock)`);
}
