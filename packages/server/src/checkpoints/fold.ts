import { policyKey } from '@trueup/shared/protocol/keys';
import type { Checkpoint } from '@trueup/shared/protocol/report';
import type { Report } from '../model/host.ts';

/** The report after an accepted checkpoint. */
export function fold(stored: Report | undefined, checkpoint: Checkpoint): Report {
  const policies = new Map((checkpoint.full ? [] : (stored?.policies ?? [])).map((each) => [policyKey(each), each]));
  for (const removed of checkpoint.removed) policies.delete(policyKey(removed));
  for (const report of checkpoint.policies) policies.set(policyKey(report), report);
  return { agent: checkpoint.agent, policies: [...policies.values()] };
}
