// Debian's SELinux policy runs a service with no policy of its own in initrc_t, which may do anything. But some programs
// that it starts move to a narrow domain, made for their work at boot. There, systemd-notify can't make its socket,
// journalctl can't map the journal, and nft can't read a file in /var/lib. So those are kept in the service's domain.
import { readFileSync } from 'node:fs';
import { posix } from 'node:path';

const narrowlyConfined = new Set(['systemd-notify', 'journalctl', 'nft']);

function ownContext(): string {
  try {
    return readFileSync('/proc/self/attr/current', 'utf8');
  } catch {
    // The kernel has no security module that labels processes.
    return '';
  }
}

/** The command line to start instead. It is the same on any other machine, and for any other program. */
export function inOwnDomain(argv: readonly string[], readContext = ownContext): readonly string[] {
  if (!narrowlyConfined.has(posix.basename(argv[0] ?? ''))) return argv;
  const context = readContext().replace(/[\0\n]+$/, '');
  return context.split(':')[2] === 'initrc_t' ? ['/usr/bin/runcon', context, ...argv] : argv;
}
