import { type Finding, failed, ok, warning } from '@trueup/shared/doctor/findings';

interface Need {
  /** Any one of them will do. */
  programs: string[];
  /** The Debian and Red Hat packages that have it. */
  packages: string;
  /** The resource types that can't work without it. None: the agent itself needs it. */
  types?: string[];
  /** If only some resources need it: which. */
  onlyFor?: string;
}

/** docs/platforms.md has every program. Of those that come in one package and serve the same types, one stands for all. */
const needs: Need[] = [
  { programs: ['flock'], packages: 'util-linux' },
  { programs: ['cp', 'gnucp'], packages: 'coreutils' },
  { programs: ['sync'], packages: 'coreutils' },
  { programs: ['setpriv'], packages: 'util-linux', types: ['exec', 'git'], onlyFor: 'a "user"' },
  { programs: ['git'], packages: 'git', types: ['git'] },
  { programs: ['cron', 'crond'], packages: 'cron or cronie', types: ['cron'] },
  { programs: ['systemctl'], packages: 'systemd', types: ['service', 'reboot'] },
  { programs: ['apt-get', 'dnf'], packages: 'apt or dnf', types: ['package', 'package_upgrade'] },
  { programs: ['dpkg-query', 'rpm'], packages: 'dpkg or rpm', types: ['package', 'package_upgrade'] },
  { programs: ['apt-get'], packages: 'apt', types: ['apt_repository'] },
  { programs: ['useradd'], packages: 'passwd or shadow-utils', types: ['user'] },
  { programs: ['groupadd'], packages: 'passwd or shadow-utils', types: ['group'] },
  { programs: ['getent'], packages: 'libc-bin or glibc-common', types: ['user', 'group'] },
  { programs: ['mount'], packages: 'mount or util-linux', types: ['mount'] },
  { programs: ['findmnt'], packages: 'util-linux', types: ['mount'] },
  { programs: ['blkid'], packages: 'util-linux', types: ['mount'], onlyFor: 'a mount by UUID or label' },
  { programs: ['nft', 'firewall-cmd'], packages: 'nftables or firewalld', types: ['firewall'] },
  { programs: ['xz'], packages: 'xz-utils or xz', types: ['archive'], onlyFor: 'an archive that is packed with it' },
  { programs: ['bzip2'], packages: 'bzip2', types: ['archive'], onlyFor: 'an archive that is packed with it' },
  { programs: ['zstd'], packages: 'zstd', types: ['archive'], onlyFor: 'an archive that is packed with it' },
];

export const neededFor = needs.flatMap(({ types = [] }) => types);

/** `typesInUse` are those of the host's catalog, if that is known. A tool that nothing here needs is not missed. */
export function judgeTools(typesInUse: string[] | undefined, isInstalled: (program: string) => boolean): Finding[] {
  const missing = needs.flatMap(({ programs, packages, types, onlyFor }) => {
    const users = types?.filter((type) => typesInUse?.includes(type));
    if (users?.length === 0 || programs.some(isInstalled)) return [];
    const needer = onlyFor ?? (users ? `the catalog's ${users.join(' and ')} resources` : 'the agent');
    const message = `There is no ${programs.join(' or ')}, which is needed for ${needer}.`;
    return (onlyFor ? warning : failed)('tools', message, `Install the package ${packages}.`);
  });
  if (missing.length > 0) return missing;
  return typesInUse
    ? [ok('tools', 'All that the agent and its catalog need are installed.')]
    : [ok('tools', 'All that the agent itself needs are installed. No running agent has said what its catalog needs.')];
}
