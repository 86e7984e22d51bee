import type { ApplyOptions, Plan } from './changes.ts';

const namedHosts = 5;

function listed(names: string[]): string {
  const more = names.length > namedHosts ? ` and ${names.length - namedHosts} more` : '';
  return `${names.slice(0, namedHosts).join(', ')}${more}`;
}

/** Why the gate's findings stop an apply with these flags. */
export function objectionTo(plan: Plan, options: ApplyOptions): string | undefined {
  if (plan.failures.length > 0 && !options['allow-failures']) {
    return `The gate failed on ${listed([...new Set(plan.failures.map(({ host }) => host))])}. Mend that, or pass --allow-failures.`;
  }
  const absent = [...plan.offline, ...plan.ahead];
  if (absent.length > 0 && options['require-all']) {
    return `--require-all is set, and these hosts are offline or ahead: ${listed(absent)}.`;
  }
  const drifted = plan.hosts.filter(({ drift }) => drift.length > 0).map(({ name }) => name);
  if (drifted.length > 0 && options['fail-on-drift']) {
    return `--fail-on-drift is set, and these hosts have drifted: ${listed(drifted)}.`;
  }
  return undefined;
}
