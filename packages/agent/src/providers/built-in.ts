import { groupProvider } from './accounts/group.ts';
import { userProvider } from './accounts/user.ts';
import { archiveProvider } from './archive/archive.ts';
import { checkProvider } from './commands/check.ts';
import { execProvider } from './commands/exec.ts';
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
import { type Provider, register } from './provider.ts';
import { serviceProvider } from './services/service.ts';
import { sysctlProvider } from './sysctl.ts';

export const builtInProviders: Provider[] = [
  register(fileProvider),
  register(directoryProvider),
  register(symlinkProvider),
  register(lineProvider),
  register(blockProvider),
  register(execProvider),
  register(checkProvider),
  register(authorizedKeyProvider),
  register(cronProvider),
  register(archiveProvider),
  register(createGitProvider()),
  register(createDnsRecordProvider()),
  register(packageProvider),
  register(aptRepositoryProvider),
  register(serviceProvider),
  register(userProvider),
  register(groupProvider),
  register(sysctlProvider),
  register(mountProvider),
  register(firewallProvider),
  // One line per type.
];
