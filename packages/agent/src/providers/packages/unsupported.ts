// Why a machine's packages can't be managed, in words that say what to do instead.
import { accessSync, constants, existsSync } from 'node:fs';
import path from 'node:path';
import { codeOf } from '@trueup/shared/errors';
import { Failure } from '../provider.ts';

const otherManagers = ['rpm-ostree', 'zypper', 'microdnf', 'tdnf', 'yum', 'apk', 'pacman'];

/** For a machine with neither apt nor dnf. `has` says whether it has a program. */
export function noManager(has: (program: string) => unknown): Failure {
  const other = otherManagers.find((program) => has(program));
  const advice = other ? ` Trueup doesn't drive ${other}: use an "exec" with a guard, or a custom provider.` : '';
  return new Failure(`This machine has neither apt nor dnf.${advice}`);
}

function isReadOnly(folder: string): boolean {
  try {
    accessSync(folder, constants.W_OK);
    return false;
  } catch (error) {
    return codeOf(error) === 'EROFS';
  }
}

/** CoreOS and bootc systems have dnf and an rpm database, but their packages are part of an image. */
export function imageRefusal(root: string): Failure | undefined {
  if (!existsSync(path.join(root, 'run/ostree-booted')) || !isReadOnly(path.join(root, 'usr'))) return undefined;
  return new Failure(
    "This machine boots from an image (ostree or bootc), so dnf can't change its packages. Change the image instead.",
  );
}
