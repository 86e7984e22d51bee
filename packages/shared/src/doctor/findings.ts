// What `trueup doctor` and `trueup-agent doctor` share. Each looks at a machine and its servers, changes nothing, and
// gives a list of findings. judge.ts turns measurements into findings, and examine-server.ts follows the way to a server.

/** `failed` keeps something from working now. A `warning` may do so later, or keeps only a part from working. */
export type Verdict = 'ok' | 'warning' | 'failed';

export interface Finding {
  /** What was looked at, such as `clock`. Scripts may rely on it. */
  check: string;
  status: Verdict;
  message: string;
  /** What to do about it. */
  advice?: string | undefined;
  /** The address of the server that it is about. */
  server?: string | undefined;
}

export const ok = (check: string, message: string): Finding => ({ check, status: 'ok', message });

export function warning(check: string, message: string, advice?: string): Finding {
  return { check, status: 'warning', message, advice };
}

export function failed(check: string, message: string, advice?: string): Finding {
  return { check, status: 'failed', message, advice };
}

export const hasFailed = (findings: Finding[]): boolean => findings.some(({ status }) => status === 'failed');

/** The findings by their server, in order. Those about this machine have none. */
export function byServer(findings: Finding[]): [heading: string, findings: Finding[]][] {
  const servers = [...new Set(findings.map(({ server }) => server))];
  return servers.map((each) => [each ?? 'This machine', findings.filter(({ server }) => server === each)]);
}

export function summaryOf(findings: Finding[]): string {
  const said = (verdict: Verdict, what: string): string[] => {
    const { length } = findings.filter(({ status }) => status === verdict);
    return length === 0 ? [] : [`${length} ${length === 1 ? 'check' : 'checks'} ${what}.`];
  };
  return [...said('failed', 'failed'), ...said('warning', 'gave a warning')].join(' ') || 'Nothing is wrong.';
}
