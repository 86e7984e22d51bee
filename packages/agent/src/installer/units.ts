import { TrueupError } from '@trueup/shared/errors';
import { describeFailure, type RunCommand, succeeded } from '../host/process/command.ts';
import { bundleFile, nodeFile } from './releases.ts';

export const agentUnit = 'trueup-agent.service';
export const fallbackTimer = 'trueup-agent-fallback.timer';
export const fallbackUnit = 'trueup-agent-fallback.service';

const header = '# Written by "trueup-agent install". Change it with "systemctl edit".';

/** Quotes one word of a unit's command line, so that systemd expands nothing in it. */
function word(text: string): string {
  if (/\p{Cc}/u.test(text)) throw new TrueupError('invalid-path', `${JSON.stringify(text)} can't be named in a unit.`);
  return `"${text.replace(/["\\]/g, '\\$&').replace(/[%$]/g, '$&$&')}"`;
}

const agent = (home: string, stateDir: string): string => `${header}
[Unit]
Description=Trueup agent
# It enforces its catalog with or without a network, so it doesn't wait for one.
After=network.target
# Until then, the accounts of a directory such as LDAP can't be looked up.
After=nss-user-lookup.target
Wants=${fallbackTimer}
RequiresMountsFor=${word(stateDir).replaceAll('$$', '$')}
StartLimitIntervalSec=0

[Service]
Type=notify
NotifyAccess=all
ExecStart=${home}/current/${nodeFile} ${home}/current/${bundleFile} run --state-dir ${word(stateDir)}
SyslogIdentifier=trueup-agent
Restart=on-failure
RestartSec=2
TimeoutStartSec=5min
TimeoutStopSec=30
WatchdogSec=3min
# A core dump would hold secrets.
WatchdogSignal=SIGKILL
# What the agent started outlives it, and a command that runs out of memory doesn't take the agent along.
KillMode=process
OOMPolicy=continue

[Install]
WantedBy=multi-user.target
`;

const timer = `${header}
[Unit]
Description=Deadline for an upgraded Trueup agent to reach its server

[Timer]
OnActiveSec=2min
AccuracySec=1
`;

// This unit runs neither release, so it works however broken the new one is.
const fallback = (home: string): string => `${header}
[Unit]
Description=Put the previous Trueup agent back
ConditionPathIsSymbolicLink=${home}/previous

[Service]
Type=oneshot
WorkingDirectory=${home}
ExecStart=/bin/cp -PT --remove-destination current rejected
ExecStart=/bin/mv -T previous current
ExecStart=/bin/systemctl restart --no-block ${agentUnit}
`;

/** The text of each unit, by its name. `home` holds the releases. */
export function units(home: string, stateDir: string): Record<string, string> {
  return { [agentUnit]: agent(home, stateDir), [fallbackTimer]: timer, [fallbackUnit]: fallback(home) };
}

export async function systemctl(run: RunCommand, ...words: string[]): Promise<void> {
  const argv = ['systemctl', ...words];
  const result = await run({ argv, timeoutMs: 10 * 60_000 });
  if (!succeeded(result)) throw new TrueupError('systemctl-failed', describeFailure(`"${argv.join(' ')}"`, result));
}
