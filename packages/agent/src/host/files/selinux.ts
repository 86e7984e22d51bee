import { existsSync } from 'node:fs';

let isEnabled: boolean | undefined;

/** It takes a reboot to change this. Permissive mode counts, since its labels matter once it is enforcing. */
export function hasSelinux(): boolean {
  isEnabled ??= existsSync('/sys/fs/selinux/enforce') && existsSync('/etc/selinux/config');
  return isEnabled;
}

/** The real paths of folders that wait for their labels, in any batch. Theirs say nothing of what an admin wants. */
export const unlabelledFolders = new Set<string>();
