// How the command line and the dashboard both tell what a rename changes.
import type { Renaming } from './host-lifecycle.ts';
import { policyName } from './wording.ts';

const policyWords: Record<Renaming['policies'][number]['change'], string> = {
  gained: 'Gains',
  lost: 'Loses',
  changed: 'Changes',
  fails: "Can't compile",
};

const resourceWords: Record<Renaming['resources'][number]['change'], string> = {
  added: 'is added',
  changed: 'changes',
  unmanaged: 'stays as it is, and is no longer managed',
  purged: 'is deleted by the purge of its folder',
  remembered: "has run under the old name, and doesn't run again",
  held: 'may have run under the old name, and is held until you resume it',
};

/** A line for each policy, with lines for its resources, and one for each grant. */
export function describeRenaming({ to, policies, resources, grants }: Renaming): { line: string; details: string[] }[] {
  return [
    ...policies.map((entry) => ({
      line: `${policyWords[entry.change]} ${policyName(entry)}${entry.message ? `: ${entry.message}` : ''}`,
      details: resources
        .filter((each) => policyName(each) === policyName(entry))
        .map(({ resource, change }) => `${resource} ${resourceWords[change]}`),
    })),
    ...grants.map((namespace) => ({
      line: `Stays in the namespace ${namespace}, which is granted ${to}.`,
      details: [],
    })),
  ];
}
