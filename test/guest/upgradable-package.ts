import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import type { Guest } from '../support/guest.ts';
import { buildDebSuite } from './package-repositories.ts';

export const upgradeTools = ['dpkg-deb', 'dpkg-scanpackages'];

/**
 * Installs `patched` 1.0 in the guest, and makes a security archive with 2.0 its only apt source. The lists are not
 * fetched. Each version ships /etc/patched.conf, and 2.0 runs `afterUpgrade`, which by default asks for a reboot.
 */
export async function offerUpgrade(guest: Guest, afterUpgrade = 'touch /run/reboot-required'): Promise<void> {
  const debOf = (version: string, script: string) => ({
    name: 'patched',
    version,
    files: {
      'etc/patched.conf': `shipped with ${version}\n`,
      'DEBIAN/conffiles': '/etc/patched.conf\n',
      'DEBIAN/postinst': `#!/bin/sh\n${script}\n`,
    },
  });
  const folder = mkdtempSync(path.join(tmpdir(), 'trueup-'));
  try {
    const debs = [debOf('1.0', ''), debOf('2.0', afterUpgrade)];
    buildDebSuite(path.join(folder, 'patches'), path.join(folder, 'work'), debs, 'test-security');
    await guest.copyIn(path.join(folder, 'patches'), '/srv');
  } finally {
    rmSync(folder, { recursive: true });
  }
  await guest.run(`
    rm -f /etc/apt/sources.list.d/*
    echo 'deb [trusted=yes] file:/srv/patches ./' >/etc/apt/sources.list
    dpkg --install /srv/patches/patched_1.0_all.deb`);
}
