// Programs that several types need. The doctor names each once.
import type { Tool } from '../provider.ts';

export const setpriv: Tool = { programs: ['setpriv'], packages: 'util-linux', onlyFor: 'a "user"' };
export const getent: Tool = { programs: ['getent'], packages: 'libc-bin or glibc-common' };
export const systemd: Tool = { programs: ['systemctl'], packages: 'systemd' };
export const packageManagers: Tool[] = [
  { programs: ['apt-get', 'dnf'], packages: 'apt or dnf' },
  { programs: ['dpkg-query', 'rpm'], packages: 'dpkg or rpm' },
];
