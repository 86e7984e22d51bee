import { limits } from '@trueup/shared/limits';
import type { AgentReport, PolicyReport } from '@trueup/shared/protocol/report';
import type { Report } from '../model/host.ts';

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

function briefAgent({ catalog, appliedVersion, holds, problems, interrupted }: AgentReport): AgentReport {
  return {
    catalog: catalog && { version: catalog.version, id: catalog.id },
    appliedVersion,
    holds: holds
      .slice(0, limits.holdsOnHost)
      .map(({ resource, reason, until, by }) => ({ resource, reason: reason.slice(0, briefChars), until, by })),
    problems: problems.map(({ code, message, fatal }) => ({ code, message: message.slice(0, briefChars), fatal })),
    interrupted,
  };
}

/** Deltas add up, so without this one host could grow its record for ever. What doesn't fit keeps only its status. */
export function fitReport(report: Report): { report: Report; chars: number } {
  const chars = JSON.stringify(report).length;
  if (chars <= limits.storedReportChars) return { report, chars };
  let room = limits.storedReportChars / 2;
  const policies = report.policies.slice(0, limits.reportedPolicies).map((policy) => {
    const size = JSON.stringify(policy).length;
    if (size > room) return briefPolicy(policy);
    room -= size;
    return policy;
  });
  return { report: { agent: briefAgent(report.agent), policies }, chars: limits.storedReportChars };
}
