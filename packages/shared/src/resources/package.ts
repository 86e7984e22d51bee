import Type, { type Static } from 'typebox';
import { fieldClaims } from './claims.ts';
import { fields, presence } from './fields.ts';
import { defineResourceType } from './resource-type.ts';

const packageFields = fields({
  state: presence,
  version: Type.Optional(
    Type.String({
      pattern: '^[A-Za-z0-9][A-Za-z0-9.+~^:_-]*\\*?$',
      maxLength: 256,
      description:
        'The version to upgrade or downgrade to. A final `*` accepts any ending. With dnf, the epoch and the ' +
        'release may be left out. Default: any version, so an installed package is not upgraded.',
      'x-expected': 'a version such as 1.22.1-9 or 1.22.*',
    }),
  ),
  only_upgrade: Type.Optional(
    Type.Boolean({
      description: 'With `version`: leave a host alone if it lacks the package, or has a later version of it.',
    }),
  ),
  hold: Type.Optional(
    Type.Boolean({
      description:
        'Keep other tools from changing it. A held package is changed only when this field is given. ' +
        'dnf 4 needs its versionlock plugin.',
    }),
  ),
  purge: Type.Optional(Type.Boolean({ description: 'With `state: absent` and apt, remove its configuration too.' })),
  manager: Type.Optional(
    Type.Enum(['apt', 'dnf'], { description: 'Default: apt where dpkg has installed packages, else dnf.' }),
  ),
});

export type PackageSpec = Static<typeof packageFields>;

/** What to write in place of a version that no package has. An rpm's version may start with letters, as `svn123` does. */
function versionAdvice(version: string, isApt: boolean): string | undefined {
  if (/^(latest|newest|current|stable)\*?$/i.test(version)) {
    return 'Give the version to upgrade to, such as 1.22.*, or remove "version" to accept any.';
  }
  if (/^(absent|removed|purged)$/i.test(version)) return 'To remove the package, write "state: absent" instead.';
  if (/^[A-Za-z][^\d*]*$/.test(version)) return 'Remove "version" to accept any, or give one such as 1.22.*.';
  if (/^\d[\d.:]*(\.x)+$/i.test(version)) return `Did you mean "${version.replace(/(\.x)+$/i, '.*')}"?`;
  return isApt && /^[A-Za-z]/.test(version) ? 'With apt, a version starts with a digit, as in 1.22.1-9.' : undefined;
}

export const systemPackage = defineResourceType({
  type: 'package',
  summary:
    'A package of apt or dnf. Neighbours are installed in one transaction, with no questions, and configuration ' +
    'files that are already there are kept. Removing a package also removes those that depend on it.',
  name: Type.String({
    // apt reads a final "-" as a wish to remove the package.
    pattern: '^[A-Za-z0-9]([A-Za-z0-9+._-]*[A-Za-z0-9+_])?(:[a-z0-9_]+)?$',
    maxLength: 256,
    description: 'The package, or `NAME:ARCHITECTURE`. A virtual name is satisfied by any package that provides it.',
    'x-expected': 'a package name',
  }),
  fields: packageFields,
  problems(name, { state, version, only_upgrade, hold, purge }) {
    if (/\.(deb|rpm)$/.test(name)) return ['names a file. Give the name of a package in a repository.'];
    if (only_upgrade && version === undefined) return ['has "only_upgrade", which needs a "version".'];
    if (state !== 'absent') return purge ? ['has "purge", which needs "state: absent".'] : [];
    return version !== undefined || hold ? ['is absent, so it can have no "version" and no "hold".'] : [];
  },
  warnings({ version, manager }) {
    const advice = version && typeof version !== 'object' && versionAdvice(String(version), manager === 'apt');
    if (!advice) return [];
    return [{ field: 'version', sentence: `has "${version}" for "version", which is no version. ${advice}` }];
  },
  claims: (name, { only_upgrade, state = only_upgrade ? undefined : 'present', ...rest }) =>
    fieldClaims(`the package ${name}`, { state, ...rest }),
});
