import type { GroupSpec } from '@trueup/shared/resources/group';
import { mapPaced } from '../../host/paced.ts';
import { asFailure, BatchSteps } from '../common/batch.ts';
import { differenceOf, fieldChange, listLine } from '../common/diff-lines.ts';
import { getent } from '../common/tools.ts';
import { type Difference, defineProvider, Failure, noInverse, nothing, type Work } from '../provider.ts';
import {
  changeAccounts,
  membersOf,
  numberingRank,
  option,
  primaryMembers,
  readAccountTable,
  readLocalRows,
} from './account-tables.ts';

interface Observed {
  group?: { gid: string; local: boolean };
  /** The users that a change reaches: the members of a group that goes, or those whose primary group gets a new gid. */
  reached?: string[];
}

type Job = Work<GroupSpec, Observed>;

export function diffGroup(spec: GroupSpec, { group, reached = [] }: Observed): Difference | Failure | undefined {
  const isAbsent = spec.state === 'absent';
  if (!group) return isAbsent ? undefined : { action: 'create', diff: fieldChange('gid', undefined, spec.gid).join() };
  const difference = isAbsent
    ? differenceOf('delete', [`gid: ${group.gid}`, ...listLine('members', reached)])
    : differenceOf('update', [...fieldChange('gid', group.gid, spec.gid), ...listLine('also the gid of', reached)]);
  if (!difference || group.local) return difference;
  return new Failure("The group comes from a directory such as LDAP, so it can't be changed here.");
}

function commandFor({ resource: { name, spec }, observed }: Job): string[] {
  if (spec.state === 'absent') return ['groupdel', '--', name];
  const tool = observed.group ? ['groupmod'] : ['groupadd', ...(spec.system ? ['--system'] : [])];
  return [...tool, ...option('--gid', spec.gid), '--', name];
}

export const groupProvider = defineProvider<GroupSpec, Observed>({
  kind: 'state',
  type: 'group',
  tools: [{ programs: ['groupadd'], packages: 'passwd or shadow-utils' }, getent],
  needsRealMachine: true,
  async observe(resources, context) {
    const names = resources.map(({ name }) => name);
    const table = await readAccountTable(context, 'group', names);
    const observeOne = async ({ name, spec }: (typeof resources)[number]): Promise<Observed> => {
      const row = table.find(name);
      if (!row) return {};
      const group = { gid: row.fields[2] ?? '', local: row.local };
      if (spec.state === 'absent') return { group, reached: membersOf(row) };
      if (fieldChange('gid', group.gid, spec.gid).length === 0) return { group };
      return { group, reached: primaryMembers(await readLocalRows(context, 'passwd'), group.gid) };
    };
    return mapPaced(resources, observeOne, asFailure);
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
  needs: nothing,
  inverse: noInverse,
});
