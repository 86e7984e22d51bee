import type { GroupSpec } from '@trueup/shared/resources/group';
import { type Difference, Failure, type Provider, type Work } from '../provider.ts';
import { BatchSteps } from '../system/failing-alone.ts';
import { differenceOf, fieldChange } from '../system/field-changes.ts';
import { changeAccounts, numberingRank, option, readAccountTable } from './account-tables.ts';

interface Observed {
  group?: { gid: string; local: boolean };
}

type Job = Work<GroupSpec, Observed>;

export function diffGroup(spec: GroupSpec, { group }: Observed): Difference | Failure | undefined {
  const isAbsent = spec.state === 'absent';
  if (!group) return isAbsent ? undefined : { action: 'create', diff: fieldChange('gid', undefined, spec.gid).join() };
  const difference = isAbsent
    ? differenceOf('delete', [`gid: ${group.gid}`])
    : differenceOf('update', fieldChange('gid', group.gid, spec.gid));
  if (!difference || group.local) return difference;
  return new Failure("The group comes from a directory such as LDAP, so it can't be changed here.");
}

function commandFor({ resource: { name, spec }, observed }: Job): string[] {
  if (spec.state === 'absent') return ['groupdel', '--', name];
  const tool = observed.group ? ['groupmod'] : ['groupadd', ...(spec.system ? ['--system'] : [])];
  return [...tool, ...option('--gid', spec.gid), '--', name];
}

export const groupProvider: Provider<GroupSpec, Observed> = {
  type: 'group',
  version: 1,
  needsRealMachine: true,
  async observe(resources, context) {
    const names = resources.map(({ name }) => name);
    const table = await readAccountTable(context, 'group', names);
    return names.map((name) => {
      const row = table.get(name);
      return { group: row && { gid: row.fields[2] ?? '', local: row.local } };
    });
  },
  diff: ({ spec }, observed) => diffGroup(spec, observed),
  async apply(work, context) {
    const steps = new BatchSteps(work);
    await steps.inOrder(
      ({ resource: { spec } }) => numberingRank(spec.state, spec.gid),
      (job) => changeAccounts(context, commandFor(job)),
    );
    return steps.results();
  },
  lock: () => 'accounts',
  provides({ name, spec }) {
    if (spec.state === 'absent') return [];
    const keys = spec.gid === undefined ? [name] : [name, spec.gid];
    return keys.flatMap((key) => [`group:${key}`, `declared-group:${key}`]);
  },
  watches: () => [{ path: '/etc/group' }],
};
