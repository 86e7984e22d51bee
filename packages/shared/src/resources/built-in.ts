import { aptRepository } from './apt-repository.ts';
import { archive } from './archive.ts';
import { authorizedKey } from './authorized-key.ts';
import { block } from './block.ts';
import { check } from './check.ts';
import { cron } from './cron.ts';
import { directory } from './directory.ts';
import { dnsRecord } from './dns-record.ts';
import { exec } from './exec.ts';
import { file } from './file.ts';
import { firewall } from './firewall.ts';
import { git } from './git.ts';
import { group } from './group.ts';
import { line } from './line.ts';
import { mount } from './mount.ts';
import { systemPackage } from './package.ts';
import { packageUpgrade } from './package-upgrade.ts';
import { reboot } from './reboot.ts';
import type { ResourceType } from './resource-type.ts';
import { service } from './service.ts';
import { symlink } from './symlink.ts';
import { sysctl } from './sysctl.ts';
import { user } from './user.ts';

const definitions: ResourceType[] = [
  file,
  directory,
  symlink,
  line,
  block,
  exec,
  check,
  reboot,
  systemPackage,
  packageUpgrade,
  aptRepository,
  service,
  user,
  group,
  authorizedKey,
  cron,
  sysctl,
  mount,
  archive,
  git,
  firewall,
  dnsRecord,
  // One line per type, in the order of the reference page.
];

export const builtInTypes: ReadonlyMap<string, ResourceType> = new Map(definitions.map((each) => [each.type, each]));

/** Stands in a manifest for whatever a site declares that can't even be read. To an agent, `…` is any text. */
export const anyResource = { id: '…', type: file.type, name: '…', spec: {} };

/** The one step of a run that is a command, and no task. */
export function oneOffCommand(command: string | string[], timeout: string, user?: string) {
  const spec = { command, ...(user !== undefined && { user }), timeout };
  return { id: `${exec.type}:command`, type: exec.type, name: 'command', spec };
}
