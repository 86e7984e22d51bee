import { groupProvider } from './accounts/group.ts';
import { userProvider } from './accounts/user.ts';
import { archiveProvider } from './archive/archive.ts';
import { checkProvider } from './commands/check.ts';
import { execProvider } from './commands/exec.ts';
import { rebootProvider } from './commands/reboot.ts';
import { createDnsRecordProvider } from './dns/dns-record.ts';
import { authorizedKeyProvider } from './edits/authorized-key.ts';
import { blockProvider } from './edits/block.ts';
import { lineProvider } from './edits/line.ts';
import { cronProvider } from './files/cron.ts';
import { directoryProvider } from './files/directory.ts';
import { fileProvider, symlinkProvider } from './files/file.ts';
import { firewallProvider } from './firewall/firewall.ts';
import { createGitProvider } from './git/git.ts';
import { mountProvider } from './mounts/mount.ts';
import { aptRepositoryProvider } from './packages/apt-repository.ts';
import { packageProvider } from './packages/package.ts';
import type { Provider } from './provider.ts';
import { serviceProvider } from './services/service.ts';
import { sysctlProvider } from './sysctl.ts';
import { packageUpgradeProvider } from './upgrades/package-upgrade.ts';

export const builtInProviders: Provider[] = [
  fileProvider,
  directoryProvider,
  symlinkProvider,
  lineProvider,
  blockProvider,
  execProvider,
  checkProvider,
  rebootProvider,
  authorizedKeyProvider,
  cronProvider,
  archiveProvider,
  createGitProvider(),
  createDnsRecordProvider(),
  packageProvider,
  packageUpgradeProvider,
  aptRepositoryProvider,
  serviceProvider,
  userProvider,
  groupProvider,
  sysctlProvider,
  mountProvider,
  firewallProvider,
  // One line per type.
];
