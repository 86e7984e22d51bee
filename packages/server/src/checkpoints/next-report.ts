import { limits } from '@trueup/shared/limits';
import { policyKey } from '@trueup/shared/protocol/keys';
import type { AgentReport, Checkpoint, PolicyReport } from '@trueup/shared/protocol/report';
import { encodeReport, type StoredReport } from '../store/hosts/host-rows.ts';

const briefChars = 200;

function briefPolicy(report: PolicyReport): PolicyReport {
  const { namespace, policy, revision, digest, appliedVersion, status, message, resources, omitted = 0 } = report;
  return {
    ...{ namespace, policy, revision, digest, appliedVersion, status },
    message: message?.slice(0, briefChars),
    resources: [],
    omitted: Math.min(omitted + resources.length, Number.MAX_SAFE_INTEGER) || undefined,
  };
}

function briefAgent(agent: AgentReport): AgentReport {
  const { catalog, appliedVersion, holds, problems, interrupted, running, boot, reboot } = agent;
  return {
    catalog: catalog && { version: catalog.version, id: catalog.id },
    appliedVersion,
    holds: holds
      .slice(0, limits.holdsOnHost + limits.holdsOnOneThing)
      .map(({ resource, reason, until, by }) => ({ resource, reason: reason.slice(0, briefChars), until, by })),
    problems: problems.map(({ code, message, fatal }) => ({ code, message: message.slice(0, briefChars), fatal })),
    interrupted,
    boot,
    reboot: reboot && {
      ...{ id: reboot.id, run: reboot.run, deadline: reboot.deadline },
      resources: reboot.resources.map(({ namespace, policy, resource }) => ({ namespace, policy, resource })),
    },
    running: running?.map(({ namespace, policy, resource, command, since, abandoned }) => ({
      namespace,
      policy,
      resource,
      command,
      since,
      abandoned,
    })),
  };
}

/** A host's report, and how many characters it takes. */
interface SizedReport {
  agent: AgentReport;
  policies: StoredReport[];
  chars: number;
}

/** Deltas add up, so without this one host could grow its report for ever. What doesn't fit keeps only its status. */
function fit(agent: AgentReport, all: StoredReport[]): SizedReport {
  const chars = all.reduce((sum, { record }) => sum + record.length, JSON.stringify(agent).length);
  if (chars <= limits.storedReportChars) return { agent, policies: all, chars };
  let room = limits.storedReportChars / 2;
  const policies = all.slice(0, limits.reportedPolicies).map((stored) => {
    if (stored.record.length > room) return encodeReport(briefPolicy(JSON.parse(stored.record) as PolicyReport));
    room -= stored.record.length;
    return stored;
  });
  return { agent: briefAgent(agent), policies, chars: limits.storedReportChars };
}

/** The report after an accepted checkpoint. */
export function nextReport(stored: readonly StoredReport[], checkpoint: Checkpoint): SizedReport {
  const policies = new Map((checkpoint.full ? [] : stored).map((each) => [policyKey(each), each]));
  for (const removed of checkpoint.removed) policies.delete(policyKey(removed));
  for (const report of checkpoint.policies) policies.set(policyKey(report), encodeReport(report));
  return fit(checkpoint.agent, [...policies.values()]);
}
