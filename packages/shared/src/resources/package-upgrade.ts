import Type, { type Static } from 'typebox';
import { fields, label, oneOrMore } from './fields.ts';
import { defineResourceType } from './resource-type.ts';

const packageUpgradeFields = fields({
  security_only: Type.Optional(
    Type.Boolean({ description: 'Install only security updates, and the updates that they depend on.' }),
  ),
  exclude: Type.Optional(
    oneOrMore(
      Type.String({
        pattern: '^([A-Za-z0-9+._:*?-]|\\[!?[A-Za-z0-9+._-]+\\])+$',
        maxLength: 256,
        'x-expected': 'a package name, or a glob such as linux-image-*',
      }),
      'Packages that are neither upgraded nor installed: names, or globs with `*`, `?` and `[…]`. ' +
        'An architecture may follow, as in `libc6:i386`.',
    ),
  ),
  manager: Type.Optional(
    Type.Enum(['apt', 'dnf'], { description: 'Default: apt where dpkg has installed packages, else dnf.' }),
  ),
});

export type PackageUpgradeSpec = Static<typeof packageUpgradeFields>;

export const packageUpgrade = defineResourceType({
  type: 'package_upgrade',
  summary:
    'Refreshes the package lists and [upgrades the installed packages](patching.md), with apt or dnf. It removes no ' +
    'package, and leaves those alone that are held or that a policy pins. Only a task may have it.',
  name: label(),
  fields: packageUpgradeFields,
  yieldsToSite: true,
  policyProblems: () => [
    'is for tasks only. In a policy, each new update would reach every host at once, with no plan and no canary. ' +
      'Move it to a task, which can have a "schedule", or give a "package" the "version" that you want.',
  ],
});
