import type { Plan } from '@trueup/shared/api/changes';
import { count } from '../terminal/wording.ts';
import { failedHosts, hostsWith } from '../views/plan.ts';

export interface GateFlags {
  allowFailures?: boolean;
  requireAll?: boolean;
  failOnDrift?: boolean;
}

/** Why this plan may not be applied. The server decides too; this spares the user a question that leads nowhere. */
export function objectionsTo(plan: Plan, flags: GateFlags): string[] {
  const rules: [stops: boolean | undefined, hosts: string[], why: string][] = [
    [!flags.allowFailures, failedHosts(plan), 'failed in the gate (--allow-failures goes on anyway)'],
    [flags.requireAll, plan.offline, 'offline (--require-all)'],
    [flags.failOnDrift, hostsWith(plan, 'drift'), 'drifted (--fail-on-drift)'],
  ];
  return rules.flatMap(([stops, hosts, why]) =>
    stops && hosts.length > 0 ? `${count(hosts.length, 'host')} ${why}` : [],
  );
}
